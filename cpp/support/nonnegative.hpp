#pragma once

#include "support/types.hpp"

namespace tlgee {

/// Minimises x' gram x / 2 - products' x over x >= 0, by cyclic coordinate descent. `gram` must be
/// positive definite apart from zero rows, whose coordinates stay 0.
inline Vector solve_nonnegative(const Matrix& gram, Vector products) {
  constexpr int kMaxSweeps = 2000;
  constexpr double kRelativeTolerance = 1e-16;
  Vector solution = Vector::Zero(products.size());
  double total_gain = 0;
  for (int sweep = 0; sweep < kMaxSweeps; ++sweep) {
    double gain = 0;
    for (Index k = 0; k < solution.size(); ++k) {
      if (!(gram(k, k) > 0)) continue;
      const double step = std::max(products(k) / gram(k, k), -solution(k));
      solution(k) += step;
      products -= step * gram.col(k);
      gain += step * step * gram(k, k);
    }
    total_gain += gain;
    if (gain <= kRelativeTolerance * total_gain) break;
  }
  return solution;
}

}  // namespace tlgee
