#pragma once

#include "impute/law.hpp"

namespace tlgee {

/// A law with a probability at each row for each of a few cells of outcomes. Within a cell, the
/// outcomes are equally likely.
struct CellLaw : Law {
  CellLaw(Vector outcomes, Indices starts, RowMajor<float> cumulative);

  Index rows() const override { return cumulative.rows(); }
  void cdf(const std::int64_t* rows, const double* t, Index count, double* out) const override;
  void quantiles(Index row, const double* u, Index count, double* out) const override;
  Vector atoms() const override { return distinct(outcomes); }

  Vector outcomes;             ///< Rising.
  Indices starts;              ///< Cell c has the outcomes from starts[c] to before starts[c + 1].
  RowMajor<float> cumulative;  ///< The probability of each cell or a lower one; the last is 1.
};

}  // namespace tlgee
