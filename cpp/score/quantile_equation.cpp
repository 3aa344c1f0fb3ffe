#include "score/quantile_equation.hpp"

#include <cmath>

#include "support/products.hpp"

namespace tlgee {
namespace {

constexpr int kMostResizings = 8;

}  // namespace

QuantileEquation::QuantileEquation(std::shared_ptr<const Score> score, Imputations imputations,
                                   Matrix terms, double level, double window, double bandwidth)
    : IndexEquation(std::move(terms), {}),
      score_(std::move(score)),
      imputations_(std::move(imputations)),
      level_(level),
      window_(window),
      bandwidth_(bandwidth) {}

void QuantileEquation::evaluate(Block rows, const double* index, double* residuals, double*) const {
  score_->at_most(imputations_, rows, index, residuals);
  Vector::Map(residuals, rows.size) -= level_ * score_->mass.segment(rows.begin, rows.size);
}

Vector QuantileEquation::within(const Vector& theta, double bandwidth) const {
  Vector result(score_->size());
  for_blocks(result.size(), 1024, [&](Block rows) {
    const Vector centre = index(rows, theta);
    const Vector high = centre.array() + bandwidth, low = centre.array() - bandwidth;
    Vector below(rows.size);
    score_->at_most(imputations_, rows, high.data(), &result(rows.begin));
    score_->at_most(imputations_, rows, low.data(), below.data());
    result.segment(rows.begin, rows.size) -= below;
  });
  return result;
}

std::optional<Matrix> QuantileEquation::jacobian(const Vector& theta, const Vector& weights) const {
  // A skewed y puts the first guess far off.
  double bandwidth = bandwidth_;
  Vector density;
  for (int trial = 0;; ++trial) {
    density = within(theta, bandwidth);
    const double ratio = density.sum() / (window_ * score_->mass.sum());
    if (std::abs(ratio - 1) < 0.3 || trial == kMostResizings) break;
    bandwidth /= std::clamp(ratio, 0.4, 4.0);
  }
  density /= 2 * bandwidth;
  if (weights.size() > 0) density.array() *= weights.array();
  return weighted_cross(instruments(), density, terms());
}

}  // namespace tlgee
