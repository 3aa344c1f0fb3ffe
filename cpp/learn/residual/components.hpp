// The candidate random effects of the residual model.
#pragma once

#include "learn/residual/smoother.hpp"
#include "support/random.hpp"

namespace tlgee {

struct ComponentOptions {
  // The forest: random grids whose expected cell sizes are evenly spaced in log from 1 row up.
  Index forest_size = 32;
  double max_forest_cell_size = 64;
  double forest_shrinkage = 4;
  Index max_forest_draws = 24;  ///< Of features, for one grid.

  Index min_category_levels = 4;

  // The search: a stage returns its best grids, and the next one searches what they leave.
  Index max_search_rows = 32768;
  Index max_search_stages = 2;
  Index grids_per_stage = 3;
  double min_z_to_continue = 3.5;
  Index shifted_copies = 3;  ///< Of each grid, as in an average shifted histogram.

  // The range of the fraction of the residual variance that sets a grid's shrinkage.
  double min_variance_fraction = 0.03;
  double max_variance_fraction = 0.7;
};

/// Random grids. A feature is drawn more often the more of `fit` it explains by itself.
Smoother draw_forest(const SmootherInput& input, VectorView fit, Random random,
                     const ComponentOptions& options = {});

/// One smoother for the levels of each category. `residuals` have weighted mean 0.
std::vector<Smoother> list_level_effects(const SmootherInput& input, VectorView residuals,
                                         const ComponentOptions& options = {});

/// Smoothers on the grids in whose cells the residuals agree most.
std::vector<Smoother> search_grid_effects(const SmootherInput& input, VectorView residuals,
                                          Random random, const ComponentOptions& options = {});

}  // namespace tlgee
