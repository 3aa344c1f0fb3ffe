#include "overlap/column_support.hpp"

#include <cmath>

#include "support/parallel.hpp"

namespace tlgee {
namespace {

constexpr Index kValuesPerTask = 1 << 16;

void check_indices(Index row_count, IndicesView source, IndicesView target, VectorView shares) {
  if (shares.size() != target.size()) throw InputError("shares and target differ in length.");
  for (const IndicesView& rows : {source, target}) {
    if (rows.size() > 0 && (rows.minCoeff() < 0 || rows.maxCoeff() >= row_count)) {
      throw InputError("A row index is out of range.");
    }
  }
}

Eigen::Matrix<double, 6, 1> compare_range(const double* column, IndicesView source,
                                          IndicesView target, VectorView shares) {
  double low = kInfinity;
  double high = -kInfinity;
  Index missing_count = 0;
  for (const Index row : source) {
    const double value = column[row];
    low = value < low ? value : low;
    high = value > high ? value : high;
    missing_count += std::isnan(value);
  }
  double below = 0;
  double above = 0;
  double missing = 0;
  for (Index i = 0; i < target.size(); ++i) {
    const double value = column[target(i)];
    if (value >= low && value <= high) continue;
    (std::isnan(value) ? missing : value > high ? above : below) += shares(i);
  }
  return {low, high, below, above, double(missing_count) / double(source.size()), missing};
}

}  // namespace

Matrix compare_ranges(MatrixView values, IndicesView source, IndicesView target,
                      VectorView shares) {
  check_indices(values.rows(), source, target, shares);
  Matrix ranges(6, values.cols());
  const Index columns_per_task = ceil_div(kValuesPerTask, source.size() + target.size() + 1);
  for_blocks(values.cols(), columns_per_task, [&](Block columns) {
    for (Index j = columns.begin; j < columns.end(); ++j) {
      ranges.col(j) = compare_range(values.col(j).data(), source, target, shares);
    }
  });
  return ranges;
}

std::pair<Vector, Vector> count_levels(VectorView column, Index level_count, IndicesView source,
                                       IndicesView target, VectorView shares) {
  check_indices(column.size(), source, target, shares);
  const auto get_cell = [&](Index row) -> Index {
    const double value = column(row);
    if (std::isnan(value)) return 0;
    if (level_count == 0) return 1;
    if (value < 0 || value >= double(level_count)) throw InputError("A level is out of range.");
    return Index(value) + 1;
  };
  Vector source_counts = Vector::Zero(std::max<Index>(level_count, 1) + 1);
  Vector target_shares = source_counts;
  for (const Index row : source) source_counts(get_cell(row)) += 1;
  for (Index i = 0; i < target.size(); ++i) target_shares(get_cell(target(i))) += shares(i);
  return {source_counts, target_shares};
}

}  // namespace tlgee
