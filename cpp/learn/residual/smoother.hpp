// Leave-one-unit-out predictions of random effects on the cells of grids. For one grid,
//
//   (S v)_i = sum_j w_j v_j / (sum_j w_j + shrinkage),
//
// over the training rows j that share the cell of row i but not its cluster. It is the best linear
// unbiased predictor if `shrinkage` is the noise variance over the variance of the effects.
#pragma once

#include "learn/residual/grid.hpp"

namespace tlgee {

/// The average of the smoothers of several grids.
struct Smoother {
  std::vector<Grid> grids;
  double shrinkage = 1;
};

/// The first `weights.size()` rows are the training rows. `clusters` has a label for every row, or
/// is empty if each row is its own unit.
struct SmootherInput {
  GridInput grid_input;
  VectorView weights;
  IndicesView clusters;
};

/// Returns S v and S 1, as two columns, at the first `row_count` rows.
Matrix apply_smoother(const Smoother& smoother, const SmootherInput& input, VectorView values,
                      Index row_count);

/// Returns the transpose of S times `coefficients`, which has an entry for every row.
Vector apply_smoother_transpose(const Smoother& smoother, const SmootherInput& input,
                                VectorView coefficients);

}  // namespace tlgee
