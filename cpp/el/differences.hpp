// Derivatives of the summed score by central differences. A step is sized by how many standard
// errors it moves that sum, so the units of theta do not matter.
#pragma once

#include "el/problem.hpp"
#include "support/cholesky.hpp"

namespace tlgee {

/// A first guess at a step for each parameter.
Vector first_steps(const Vector& theta);

/// The Jacobian of smooth scores, which are `scores` at theta. `steps` may be empty, and is left
/// holding the steps that were used.
Matrix narrow_jacobian(const Problem& problem, const Vector& theta, const Matrix& scores,
                       Vector& steps);

/// The move, in standard errors, for scores that jump: a step of order N^(-1/5).
double wide_move(Index units);

/// The Jacobian of scores that jump, whose narrow differences are 0. The columns of `steps`, which
/// may be empty, are left holding the steps that were used. Each moves the sum by about `move` in
/// the `metric`.
Matrix wide_jacobian(const Problem& problem, const Vector& theta, const Cholesky& metric,
                     double move, Matrix& steps);

/// The Jacobian of the summed score: the equation's own, or else by differences that suit it.
Matrix summed_jacobian(const Problem& problem, const Vector& theta);

/// Whether any score jumps near theta.
bool has_jumps(const Problem& problem, const Vector& theta);

}  // namespace tlgee
