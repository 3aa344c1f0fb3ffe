#pragma once

#include "impute/law.hpp"
#include "support/sorted_table.hpp"

namespace tlgee {

/// A location-scale law for the normal score of Y's rank:
///
///   Y = outcomes[cell of (location + scale * E)],
///
/// where the cells cut [-kLargestScore, kLargestScore] evenly and E follows one of a few tabulated
/// laws. Every value of Y is an entry of `outcomes`, so the law keeps the support and the atoms of
/// the data.
struct RankLaw : Law {
  static constexpr double kLargestScore = 5;

  RankLaw(Vector outcomes, RowMajor<double> errors, Vector location, Vector scale, Indices table);

  Index rows() const override { return location.size(); }
  void cdf(const std::int64_t* rows, const double* t, Index count, double* out) const override;
  void quantiles(Index row, const double* u, Index count, double* out) const override;
  Vector atoms() const override { return distinct(outcomes); }

  Vector outcomes;          ///< Rising.
  RowMajor<double> errors;  ///< Each line has quantiles of E at even steps from 0 to 1.
  Vector location, scale;
  Indices table;  ///< Each row's line of `errors`.

 private:
  SortedTable cells_;
  std::vector<SortedTable> knots_;
};

}  // namespace tlgee
