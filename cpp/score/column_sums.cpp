#include "score/column_sums.hpp"

#include <cmath>

#include "support/parallel.hpp"

namespace tlgee {
namespace {

constexpr Index kSummedRows = 1024;
constexpr Index kValuesPerPiece = 1 << 16;

/// The largest size in a column, or 1 if it has none to scale by.
double unit_of(MatrixView values, Index column) {
  const double largest = values.rows() > 0 ? values.col(column).cwiseAbs().maxCoeff() : 0;
  return largest > 1e-300 ? largest : 1;
}

template <class Body>
void for_columns(MatrixView values, Body&& body) {
  for_blocks(values.cols(), ceil_div(kValuesPerPiece, values.rows() + 1), [&](Block columns) {
    for (Index j = columns.begin; j < columns.end(); ++j) body(j);
  });
}

}  // namespace

Matrix power_sums(MatrixView values) {
  Matrix sums = Matrix::Zero(6, values.cols());
  for_columns(values, [&](Index j) {
    const double unit = sums(0, j) = unit_of(values, j);
    Eigen::ArrayXd x;  // a copy, whose alignment cannot change the order of a sum
    for_tiles({0, values.rows()}, kSummedRows, [&](Block tile) {
      x = values.col(j).segment(tile.begin, tile.size) * (1 / unit);
      sums(1, j) += x.max(0).sum();
      sums(2, j) -= x.min(0).sum();
      sums(3, j) += x.max(0).square().sum();
      sums(4, j) += x.min(0).square().sum();
      sums(5, j) += x.square().square().sum();
    });
  });
  return sums;
}

}  // namespace tlgee
