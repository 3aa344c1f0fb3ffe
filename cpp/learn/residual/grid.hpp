// Partitions of the rows into the cells of a grid over a few features.
#pragma once

#include <vector>

#include "learn/features.hpp"

namespace tlgee {

/// Splits a numeric feature into `resolution` intervals of about equal probability, shifted by the
/// fraction `offset` of one interval. A category is always split into its levels.
struct Cut {
  Index feature = 0;
  Index resolution = 1;
  float offset = 0;
};

using Grid = std::vector<Cut>;

/// The features, and the covariates that they were made from: features pool their rare levels.
struct GridInput {
  const BinnedFeatures& features;
  MatrixView covariates;
};

struct Cells {
  Indices labels;  ///< From 0 to below `count`. Some labels may be unused.
  Index count;
};

/// The interval or level of each of the first `row_count` rows.
Indices encode_cut(const GridInput& input, const Cut& cut, Index row_count);

/// The cell of each of the first `row_count` rows.
Cells assign_cells(const GridInput& input, const Grid& grid, Index row_count);

/// Numbers the distinct pairs of labels from 0, in order of appearance. None may be negative.
Indices joint_labels(IndicesView first, IndicesView second);

}  // namespace tlgee
