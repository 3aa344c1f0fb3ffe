// The dual problem of empirical likelihood,
//
//   l = max over lambda of  sum_i log*(1 + lambda' psi_i),
//
// where log* is the logarithm above 1/N and its second-order expansion below (Owen, 2001, ch. 3).
#pragma once

#include "support/types.hpp"

namespace tlgee {

enum class DualStatus {
  converged,       ///< The Newton decrement is small enough, or rounding error.
  outside_hull,    ///< 0 is outside the convex hull of the scores, or on its edge.
  not_finite,      ///< A score is NaN or infinite.
  iteration_limit  ///< The statistic is only a lower bound.
};

struct DualSolution {
  DualStatus status = DualStatus::converged;
  double statistic = 0;  ///< 2 l; +infinity outside the hull.
  Vector multiplier;     ///< lambda.
  Vector weights;        ///< 1 / (N (1 + lambda' psi_i)); NaN outside the hull.
  Matrix curvature;      ///< sum_i psi_i psi_i' / (1 + lambda' psi_i)^2.
  Index rank = 0;        ///< The number of linearly independent columns.
  int iterations = 0;
};

/// Solves by damped Newton, from `start` if it is given and better than 0. It stops when the
/// decrement, which is what a last step would add to the statistic, is below the tolerance.
DualSolution solve_dual(StridedView scores, const Vector& start = {}, double tolerance = 1e-17);

}  // namespace tlgee
