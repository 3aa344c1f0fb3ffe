// Fitting the coefficients of given terms. The terms are evaluated a tile at a time, never stored.
#pragma once

#include "learn/sieve/terms.hpp"

namespace tlgee::sieve {

/// The loss to second order in the coefficients, without the ridge penalties.
struct Expansion {
  double value = 0;
  Vector gradient;
  Matrix hessian;
  double squared_gradients = 0, curvatures = 0;

  Expansion& operator+=(const Expansion& other);

  /// The variance of a row's gradient over its curvature: 1 for a true likelihood.
  double dispersion() const { return std::max(squared_gradients / curvatures, 1e-10); }
};

Expansion expand(const Terms& terms, const BinnedFeatures& features, const Task& task,
                 bool with_hessian = true);

Vector coefficients(const Terms& terms);
Vector penalties(const Terms& terms);

/// From this many terms on, a Hessian costs more than the few passes that make up for a rough one.
inline constexpr std::size_t kManyTerms = 48;

/// Minimises the penalised loss by damped Newton, given its expansion at the present coefficients.
void minimise(Terms& terms, Expansion at, const BinnedFeatures& features, const Task& task);

/// The loss row by row at the present fit.
struct Residuals {
  Residuals(const Terms& terms, const BinnedFeatures& features, const Task& task);
  Residuals(Singles values, const Task& task);

  Singles fit, gradient, curvature;
  double dispersion;
};

/// Sets each term's centre, penalty and dispersion, and leaves the fit as it was.
void describe(Terms& terms, const Residuals& residuals, const BinnedFeatures& features,
              const Task& task);

}  // namespace tlgee::sieve
