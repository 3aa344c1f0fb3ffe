#include "learn/kernel.hpp"

#include <cmath>
#include <numeric>

#include "support/parallel.hpp"

namespace tlgee {
namespace {

/// One row's neighbours, in rising order of outcome.
struct SortedRow {
  SortedRow(const Neighbours& distances, const Neighbours& outcomes, const Neighbours& weights,
            Index row) {
    std::vector<std::pair<double, Index>> order(outcomes.cols());
    for (Index k = 0; k < outcomes.cols(); ++k) order[k] = {outcomes(row, k), k};
    std::sort(order.begin(), order.end());
    values.resize(outcomes.cols());
    excess = weight = values;
    for (Index k = 0; k < outcomes.cols(); ++k) {
      values(k) = order[k].first;
      excess(k) = distances(row, order[k].second);
      weight(k) = weights(row, order[k].second);
    }
    // Measured from the nearest neighbour, so that the kernel cannot underflow for all of them.
    const double nearest = excess.minCoeff();
    excess = (excess - nearest) * (excess + nearest);
  }

  Eigen::ArrayXd cumulative(double bandwidth) const {
    Eigen::ArrayXd sums = weight * (-excess / bandwidth / (2 * bandwidth)).max(-600).exp();
    std::partial_sum(sums.begin(), sums.end(), sums.begin());
    return sums / sums(sums.size() - 1);
  }

  /// The integral of (F(t) - 1{y <= t})^2 over t.
  double ranked_probability_score(double bandwidth, double y) const {
    const Index gaps = values.size() - 1;
    const Eigen::ArrayXd cdf = cumulative(bandwidth).head(gaps);
    const auto from = values.head(gaps), to = values.tail(gaps);
    const Eigen::ArrayXd split = from.max(y).min(to);
    return (cdf.square() * (split - from) + (1 - cdf).square() * (to - split)).sum() +
           std::max(0.0, values(0) - y) + std::max(0.0, y - values(gaps));
  }

  Eigen::ArrayXd values, excess, weight;
};

}  // namespace

std::pair<RowMajor<double>, RowMajor<float>> kernel_law(Neighbours distances, Neighbours outcomes,
                                                        Neighbours weights, double bandwidth) {
  RowMajor<double> values(outcomes.rows(), outcomes.cols());
  RowMajor<float> cumulative(outcomes.rows(), outcomes.cols());
  for_blocks(outcomes.rows(), 64, [&](Block block) {
    for (Index i = block.begin; i < block.end(); ++i) {
      const SortedRow row(distances, outcomes, weights, i);
      values.row(i) = row.values;
      cumulative.row(i) = row.cumulative(bandwidth).cast<float>();
    }
  });
  return {std::move(values), std::move(cumulative)};
}

double choose_bandwidth(Neighbours distances, Neighbours outcomes, Neighbours weights,
                        VectorView held_out) {
  double radius = 0;
  for (const double distance : distances.col(distances.cols() - 1)) radius += distance;
  radius = std::max(radius / double(distances.rows()), 1e-6);
  const Vector bandwidths = radius * Eigen::ArrayXd::LinSpaced(20, -4.3, 0.5).exp();
  const Vector scores = sum_blocks(held_out.size(), 32, [&](Block block) {
    Vector sums = Vector::Zero(bandwidths.size());
    for (Index i = block.begin; i < block.end(); ++i) {
      const SortedRow row(distances, outcomes, weights, i);
      for (Index k = 0; k < sums.size(); ++k) {
        sums(k) += row.ranked_probability_score(bandwidths(k), held_out(i));
      }
    }
    return sums;
  });
  Index best = 0;
  scores.minCoeff(&best);
  return bandwidths(best);
}

}  // namespace tlgee
