// Sums of the residuals, times a parent p, over the bins of one column.
#pragma once

#include <cmath>

#include "learn/sieve/newton.hpp"

namespace tlgee::sieve {

using Bins = Eigen::ArrayXd;
/// A line for each bin, with these columns.
using Histogram = Eigen::Array<double, Eigen::Dynamic, 4>;
enum Sum { kGradient, kCurvature, kNoise, kCount };

/// For each row, side by side so that one addition serves all four sums: g p, h p^2, (g p)^2, and
/// whether p is not 0.
Eigen::Array4Xf interleaved(const Singles& parent, const Residuals& residuals);

Histogram accumulate(const Eigen::Array4Xf& rows, const BinnedFeatures::Column& column);

/// Orthonormal functions of the bin, which have been projected out of the histogram's gradient.
class Span {
 public:
  explicit Span(Histogram& histogram) : histogram_(histogram) {}

  /// Returns the fall in twice the loss, or -1 if the function is already spanned.
  double remove(Bins function) {
    const auto curvature = histogram_.col(kCurvature);
    const double before = (curvature * function.square()).sum();
    for (const Bins& unit : units_) function -= (curvature * function * unit).sum() * unit;
    const double after = (curvature * function.square()).sum();
    if (!(after > 1e-6 * before)) return -1;
    const Bins& unit = units_.emplace_back(std::move(function *= 1 / std::sqrt(after)));
    const double along = (histogram_.col(kGradient) * unit).sum();
    histogram_.col(kGradient) -= along * curvature * unit;
    return along * along;
  }

  const std::vector<Bins>& units() const { return units_; }

 private:
  Histogram& histogram_;
  std::vector<Bins> units_;
};

}  // namespace tlgee::sieve
