// The hyperparameters of the sieve. Costs and gains are in chi-squared units.
#pragma once

#include "support/types.hpp"

namespace tlgee::sieve {

struct SieveOptions {
  // The search runs on `first_stage_rows`, then on more, up to factor x rows^(2/3).
  Index first_stage_rows = 4096;
  double search_rows_factor = 12;
  int max_rounds = 12;
  int max_later_rounds = 3;
  double min_round_gain = 3;
  Index max_columns_for_all_pairs = 24;  ///< With more, all pairs are screened every fourth round.

  // The size of a model chosen by tests is at most each of rows / 6, 20 + 1.5 sqrt(rows) and 200.
  double min_rows_per_term = 6;
  double base_terms = 20;
  double terms_per_root_row = 1.5;
  Index max_terms = 200;

  // A term costs base_cost + 2 log(number of candidates), plus the cost of its knots.
  double base_cost = 2.7;
  double knot_cost = 6;  ///< The expected excess of the best of many knots.
  double interval_cost = 11;
  double full_cost_log_rows = 7.4;  ///< Below it, costs are proportional to log(rows).
  double fixed_size_cost_factor = 0.2;
  double drop_hysteresis = 0.7;  ///< A term stays until it gains less than this part of its cost.
  double swap_margin = 0.5;

  // Proposals.
  std::size_t screened_pairs = 12;
  double min_screening_statistic = 3;
  std::size_t max_free_parents = 128;
  std::size_t max_triple_columns = 10;
  std::size_t max_candidates = 64;
  double min_gain_over_cost = 0.4;
  Index interval_ends = 32;
  Index max_levels_to_split = 64;
  double min_split_rows = 6;  ///< On each side of a knot, or of a set of levels.

  /// The prior standard deviation of a term's largest contribution to a logarithmic fit, and a
  /// third of it in units of the outcome's. It keeps the fit of separated data finite.
  double prior_std = 4;

  Index validation_parts = 4;
  Index max_rows_for_all_parts = 20000;  ///< Above it, one part is held out.
};

inline constexpr SieveOptions kOptions;

}  // namespace tlgee::sieve
