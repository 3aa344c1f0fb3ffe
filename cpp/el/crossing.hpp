// One equation in one parameter, whose sum may jump past zero, as a quantile's does at tied values.
// All inference reads off the signed root z(t) = sign(sum psi) sqrt(2 l(t)), turned so that it
// rises: the estimate is the least t with z(t) >= 0, and a test accepts t if z just above it is not
// too low and z just below it is not too high.
#pragma once

#include "el/problem.hpp"
#include "support/bracket.hpp"

namespace tlgee {

class Crossing {
 public:
  /// Finds the sign change nearest to `start`, looking first within `step`. `hints` are the sorted
  /// values at which the scores are likely to jump; an answer at one of them is exact. They must
  /// outlive it.
  Crossing(std::shared_ptr<const Problem> problem, double start, double step, VectorView hints);

  double estimate() const { return estimate_; }

  /// 1 if the sum rises through the estimate, and -1 if it falls.
  double orientation() const { return orientation_; }

  /// z just below t and just above it.
  std::pair<double, double> roots_around(double t) const;

  /// The hull of the values that are accepted when |z| may reach `level`.
  std::pair<double, double> interval(double level) const;

 private:
  double signed_root(double t, bool by_likelihood) const;
  double refine(Bracket<> bracket, double level, bool by_likelihood) const;
  double end_at(double level, double at_estimate) const;
  std::optional<Value> accepted_beyond(double end, double level) const;

  std::shared_ptr<const Problem> problem_;
  Eigen::Map<const Vector> hints_;
  Index units_ = 0;
  double orientation_ = 1, estimate_ = 0;
  double scale_;  ///< Roughly a standard error.
};

/// Moves each parameter in turn to where the sum of one moment changes sign, a different moment for
/// each. That needs no slope, so it works where the scores are flat or far from linear.
Vector cross_each_in_turn(const Problem& problem, Vector theta);

}  // namespace tlgee
