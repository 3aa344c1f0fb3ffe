#pragma once

#include "el/problem.hpp"

namespace tlgee {

struct Root {
  Vector theta;
  Matrix scores, second_moments;
  Matrix jacobian;  ///< Of the summed score.
  Vector steps;     ///< For narrow differences; empty if they are not used.
  bool jumps = false;
};

/// Solves sum psi = 0 by damped Newton. With more equations than parameters it makes the sum as
/// small as it can, in the metric of the scores' second moments. If that fails from a user's start,
/// or on scores that jump, it comes nearer by a search that needs no Jacobian, and tries again.
Root find_root(const Problem& problem, const Vector& start);

/// Throws if the moments are redundant at the root or leave a parameter free, or if a user's
/// Jacobian is not theirs.
void require_regular(const Problem& problem, const Root& root);

}  // namespace tlgee
