#include "el/problem.hpp"

namespace tlgee {

Problem::Problem(std::shared_ptr<const Equation> equation, Indices clusters, Index count)
    : equation_(std::move(equation)), clusters_(std::move(clusters)), count_(count) {}

Matrix Problem::scores(const Vector& theta) const {
  Matrix rows = equation_->scores(theta);
  if (clusters_.size() == 0) return rows;
  Matrix sums = Matrix::Zero(count_, rows.cols());
  for (Index j = 0; j < rows.cols(); ++j) {
    for (Index i = 0; i < rows.rows(); ++i) sums(clusters_(i), j) += rows(i, j);
  }
  return sums;
}

std::optional<Matrix> Problem::jacobian(const Vector& theta, const Vector& weights) const {
  if (clusters_.size() == 0 || weights.size() == 0) return equation_->jacobian(theta, weights);
  return equation_->jacobian(theta, weights(clusters_));
}

}  // namespace tlgee
