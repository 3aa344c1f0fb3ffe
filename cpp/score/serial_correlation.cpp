#include "score/serial_correlation.hpp"

#include <algorithm>

#include "support/parallel.hpp"

namespace tlgee {
namespace {

constexpr Index kMinBatchCount = 4;
constexpr double kResidualTolerance = 1e-12;  // relative to the sum of squares

/// The unbiased variance of the first `count` values about their least-squares line.
double compute_residual_variance(const Eigen::ArrayXd& values, Index count) {
  const double size = double(count), centre = (size - 1) / 2;
  const auto head = values.head(count);
  const double sum = head.sum(), squares = head.square().sum();
  const double moment = (head * Eigen::ArrayXd::LinSpaced(count, -centre, centre)).sum();
  const double residual =
      squares - sum * sum / size - moment * moment * 12 / (size * (size * size - 1));
  return residual > kResidualTolerance * squares ? residual / (size - 2) : 0;
}

}  // namespace

Matrix compute_variance_ratios(VectorView series, Index segment_count) {
  if (segment_count < 1) throw InputError("segment_count must be positive.");
  const Index length = series.size() / segment_count;
  Index level_count = 0;
  while (length >> (level_count + 1) >= kMinBatchCount) ++level_count;
  Matrix ratios = Matrix::Ones(level_count, segment_count);
  Eigen::ArrayXd sums;  // a copy, whose alignment cannot change the order of a sum
  for (Index segment = 0; segment < segment_count && level_count > 0; ++segment) {
    sums = series.segment(segment * length, length);
    double independent_variance = compute_residual_variance(sums, length);
    for (Index level = 0; level < level_count && independent_variance > 0; ++level) {
      const Index count = length >> (level + 1);
      for (Index batch = 0; batch < count; ++batch) {
        sums(batch) = sums(2 * batch) + sums(2 * batch + 1);
      }
      independent_variance *= 2;
      ratios(level, segment) = compute_residual_variance(sums, count) / independent_variance;
    }
  }
  return ratios;
}

std::pair<double, double> estimate_long_run_variance(VectorView series, Index batch_length,
                                                     double max_window_share) {
  if (batch_length < 1 || batch_length > series.size()) {
    throw InputError("batch_length must be from 1 to the length of series.");
  }
  const Index count = series.size() / batch_length;
  Vector sums = Vector::Zero(count);
  for (Index row = 0; row < series.size(); ++row) sums(row * count / series.size()) += series(row);
  const auto sum_products = [&](Index lag) {
    return sums.head(count - lag).dot(sums.tail(count - lag));
  };
  const double max_window = std::min(max_window_share, 1.0) * double(count);
  double variance = -sum_products(0);
  Index max_lag = -1;
  while (double(2 * (max_lag + 2) + 1) <= max_window) {
    const double pair = sum_products(max_lag + 1) + sum_products(max_lag + 2);
    if (pair <= 0) break;
    variance += 2 * pair;
    max_lag += 2;
    poll_interrupt();
  }
  if (max_lag < 0) return {-variance, 1 / double(count)};
  return {variance, double(2 * max_lag + 1) / double(count)};
}

}  // namespace tlgee
