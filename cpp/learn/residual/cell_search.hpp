// Searches for a partition of the rows into cells, by a few features each cut at some resolution,
// in which residuals agree: a day, a school, a location and a time.
//
// Each row is predicted by the shrunken mean of the earlier rows in its cell. Where there is no
// structure, the sum of prediction times residual is a martingale, so its z statistic is standard
// normal for any distribution of the residuals. The square of z is about the held-out gain in fit.
#pragma once

#include <map>
#include <vector>

#include "learn/residual/grid.hpp"

namespace tlgee {

/// Pairs of a feature and its resolution, by increasing feature.
using Partition = std::vector<std::pair<Index, Index>>;

struct CellSearchOptions {
  std::size_t paired_features = 12;  ///< The number of leading features whose pairs are screened.
  std::size_t tripled_features = 7;
  std::size_t climb_count = 2;
  std::size_t max_cuts = 5;
  int max_refinements = 3;
  double min_z_to_climb = 2.5;
  double min_z_to_widen = 3.3;  ///< Above it, the search screens more triples and tries swaps.
  double cut_penalty = 0.3;     ///< Subtracted from z for each cut.
  /// The minimum fraction of rows with an earlier row in their cell, in general and in `refine`.
  double min_matched_fraction = 0.22;
  double min_refined_matched_fraction = 0.33;
  Index max_discrete_values = 31;  ///< The days of a month.
  float shrinkage = 8;             ///< In rows.
};

class CellSearch {
 public:
  /// Reads `rows` in the given order. The rows of one of the `groups`, if any, must be adjacent,
  /// and do not predict one another. The arrays in `input` must outlive the search.
  CellSearch(const GridInput& input, Indices rows, Indices groups, CellSearchOptions options = {});

  /// Sets one residual for each of `rows`, with mean 0.
  void set_residuals(VectorView residuals);

  /// Returns z, or minus infinity if too few rows share a cell.
  double compute_z(const Partition& cuts);

  /// Screens singles, pairs and triples, climbs from the best, and returns the `count` best.
  std::vector<Partition> find_best(std::size_t count);

  /// Adds the cuts of highest z, one at a time, while enough rows still share a cell.
  Partition refine(Partition cuts);

 private:
  using Codes = std::vector<std::uint32_t>;

  struct Result {
    double z;
    double matched_fraction;  ///< Of rows with an earlier row in their cell.
  };

  Result evaluate(const Partition& cuts) const;
  void evaluate_all(const std::vector<Partition>& partitions);
  void screen(std::size_t order, const std::vector<Index>& columns, double bins);
  void climb(Partition cuts);
  double get_penalized_z(const Partition& cuts) const;
  std::vector<Partition> rank_partitions(std::size_t count) const;
  std::vector<Index> rank_columns(std::size_t count) const;
  std::vector<Index> rank_discrete_columns(std::size_t count) const;
  std::pair<Index, Index> find_nearest_cut(Index column, double bins) const;
  std::vector<Partition> list_neighbours(const Partition& cuts, const std::vector<Index>& columns,
                                         bool only_finer) const;

  const BinnedFeatures& features_;
  Eigen::Map<const Matrix> covariates_;
  Indices rows_;
  CellSearchOptions options_;
  std::vector<Index> starts_;    ///< Of each group among the rows, and then their end.
  std::vector<Index> tiles_{0};  ///< The same among the groups, for runs that stay in cache.
  Index longest_tile_ = 0;
  std::vector<std::vector<Index>> resolutions_;  ///< For each feature, increasing.
  std::map<std::pair<Index, Index>, Codes> codes_;
  Singles residuals_;
  std::map<Partition, Result> results_;
};

}  // namespace tlgee
