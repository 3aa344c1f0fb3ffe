// The quick way to the least 2 l on a slice: Newton's method on theta and lambda at once, with the
// second derivatives held at the estimate's. A step costs no Gram matrix, and gains a factor of
// order sqrt(N), so it works wherever the likelihood is nearly quadratic.
#pragma once

#include <vector>

#include "el/coordinates.hpp"
#include "el/problem.hpp"

namespace tlgee {

/// Solves each point on its slice, or where it is if it has none, until its statistic is within the
/// tolerance. A point whose steps do not shrink quickly is left as it was. The problem must have an
/// index equation.
void solve_by_chords(const Problem& problem, const StandardizedCoordinates& coordinates,
                     double tolerance, const std::vector<const Slice*>& slices,
                     std::vector<Point>& points);

}  // namespace tlgee
