#pragma once

#include "el/problem.hpp"

namespace tlgee {

/// Comes near the root of a sum that is nearly the gradient of a convex function, as a quantile
/// regression's is. It takes conjugate directions, and goes along each until the sum's part in that
/// direction changes sign. That needs no Jacobian, and passes the false minima that jumps leave.
Vector follow_slopes(const Problem& problem, Vector theta);

}  // namespace tlgee
