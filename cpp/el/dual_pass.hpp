#pragma once

#include "el/dual.hpp"

namespace tlgee {

/// All that one Newton step needs, at one multiplier. Below, z_i = 1 + lambda' psi_i.
struct DualPass {
  double value = 0;  ///< sum log*(z_i).
  Vector gradient;
  Matrix curvature;  ///< Minus the Hessian, in the lower triangle; empty unless asked for.
  double least = kInfinity, most = -kInfinity;  ///< The range of lambda' psi_i.

  DualPass& operator+=(const DualPass& other);
};

/// The curvature only steers the search, so single precision usually does, at twice the speed.
enum class Curvature { none, single, exact };

/// One fused pass over the scores. It also writes 1 / (N z_i) to `weights`.
DualPass dual_pass(const StridedView& scores, const Vector& multiplier, Curvature curvature,
                   Vector& weights);

}  // namespace tlgee
