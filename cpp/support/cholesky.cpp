#include "support/cholesky.hpp"

#include <algorithm>
#include <cmath>

#include "support/parallel.hpp"

namespace tlgee {
namespace {

constexpr Index kLarge = 200;  // smaller ones are done before an interrupt could wait for long

}  // namespace

Cholesky::Cholesky(const Matrix& matrix, double tolerance)
    : lower_(matrix), inverse_diagonal_(matrix.cols()) {
  const Index size = matrix.cols();
  for (Index j = 0; j < size; ++j) {
    auto column = lower_.col(j).tail(size - j);
    column.noalias() -= lower_.bottomLeftCorner(size - j, j) * lower_.row(j).head(j).transpose();
    const double pivot = column(0) / matrix(j, j);
    const bool independent = pivot > tolerance && matrix(j, j) > 0;
    if (!independent && first_dependent_ < 0) first_dependent_ = j;
    least_pivot_ = independent ? std::min(least_pivot_, pivot) : 0;
    inverse_diagonal_(j) = independent ? 1 / std::sqrt(column(0)) : 0;
    if (independent) {
      column *= inverse_diagonal_(j);
    } else {
      column.setZero();
    }
  }
}

Matrix Cholesky::whiten(const Matrix& right) const {
  Matrix result = right;
  const Index size = lower_.cols();
  for (auto x : result.colwise()) {
    if (size > kLarge) poll_interrupt();
    for (Index j = 0; j < size; ++j) {
      x(j) *= inverse_diagonal_(j);
      x.tail(size - j - 1) -= x(j) * lower_.col(j).tail(size - j - 1);
    }
  }
  return result;
}

Matrix Cholesky::unwhiten(Matrix result) const {
  const Index size = lower_.cols();
  for (auto x : result.colwise()) {
    if (size > kLarge) poll_interrupt();
    for (Index j = size - 1; j >= 0; --j) {
      x(j) -= x.tail(size - j - 1).dot(lower_.col(j).tail(size - j - 1));
      x(j) *= inverse_diagonal_(j);
    }
  }
  return result;
}

double Cholesky::log_determinant() const {
  double sum = 0;
  for (const double inverse : inverse_diagonal_) sum -= inverse > 0 ? 2 * std::log(inverse) : 0;
  return sum;
}

}  // namespace tlgee
