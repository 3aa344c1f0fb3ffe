// L(theta, lambda) = sum_i log(1 + lambda' psi_i(theta)), whose saddle points are the profile
// likelihood. For scores with one index, a single pass of matrix products gives it at many points,
// and the scores themselves are never formed.
#pragma once

#include "el/problem.hpp"

namespace tlgee {

/// A column for each point.
struct Lagrangian {
  Vector value;  ///< NaN if a point gives some unit a weight above 1, or none.
  Matrix in_multiplier, in_theta;

  Lagrangian& operator+=(const Lagrangian& other);
};

/// The problem must have an index equation. `in_theta` is zero unless asked for.
Lagrangian lagrangian(const Problem& problem, const Matrix& thetas, const Matrix& multipliers,
                      bool with_theta);

}  // namespace tlgee
