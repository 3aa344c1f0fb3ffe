// What a learner minimises. Every learner takes every loss.
#pragma once

#include <memory>
#include <string>

#include "support/parallel.hpp"
#include "support/types.hpp"

namespace tlgee {

/// A loss for each row, with its first derivative and its expected second derivative in the fit f.
struct LossTerms {
  Singles value, gradient, curvature;
};

class Loss {
 public:
  virtual ~Loss() = default;
  virtual void evaluate(const Singles& fit, const Singles& response, LossTerms& out) const = 0;

  /// The best constant fit, given the weighted mean response.
  virtual double link(double mean) const = 0;

  /// Whether one Newton step reaches the minimum.
  virtual bool quadratic() const { return false; }

  /// A steadier loss with the same minimiser, by which to choose among models; or none.
  virtual std::shared_ptr<const Loss> steadier() const { return nullptr; }
};

/// "squared", "bernoulli" (f is the logit of the mean) or "poisson" (f is its logarithm).
std::shared_ptr<Loss> regression_loss(const std::string& name);

/// A weighted loss over the first response.size() rows of the features.
struct Task {
  std::shared_ptr<const Loss> loss;
  Singles response;
  Singles weights;     ///< Zero for a row that is held out.
  Indices groups;      ///< Dense labels of dependent rows, which no split may part; or empty.
  float lower, upper;  ///< Bounds on the fit.

  Index rows() const { return response.size(); }
  double best_constant() const;

  /// The weighted loss of a block of rows at the bounded fit. Past a bound it rises linearly or
  /// stays flat, so that it never rewards going further.
  void evaluate(Block block, const Singles& fit, LossTerms& out) const;

  Task take(const Indices& rows) const;
};

}  // namespace tlgee
