#pragma once

#include <algorithm>
#include <vector>

#include "support/types.hpp"

namespace tlgee {

/// The law of Y given X at each row. Nothing downstream knows which imputer made it.
class Law {
 public:
  virtual ~Law() = default;
  virtual Index rows() const = 0;

  /// out[k] = P(Y <= t[k]) at rows[k]. For P(Y < t), pass the next number below t.
  virtual void cdf(const std::int64_t* rows, const double* t, Index count, double* out) const = 0;

  /// out[k] = the u[k]-quantile at one row, for u in (0, 1).
  virtual void quantiles(Index row, const double* u, Index count, double* out) const = 0;

  /// The rising values that Y can take, if the rows share a list of them; or none.
  virtual Vector atoms() const { return {}; }
};

/// The distinct values of a sorted vector.
inline Vector distinct(const Vector& sorted) {
  std::vector<double> values(sorted.begin(), sorted.end());
  return Vector::Map(values.data(), std::unique(values.begin(), values.end()) - values.begin());
}

}  // namespace tlgee
