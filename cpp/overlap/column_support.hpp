// Row passes that compare the target's covariates with the source's, one column at a time.
// `source` and `target` are row indices. `shares` has one weight for each entry of `target`.
#pragma once

#include <utility>

#include "support/types.hpp"

namespace tlgee {

/// Returns 6 x d. For each column: the source's minimum and maximum (+inf and -inf if every value
/// is missing); the target's share below the minimum and above the maximum; and the missing share
/// of the source's rows and of the target.
Matrix compare_ranges(MatrixView values, IndicesView source, IndicesView target, VectorView shares);

/// Returns the source's row count and the target's share in each of `level_count` + 1 cells. Cell 0
/// is for missing values, and cell k + 1 for level k. With `level_count` = 0 the column is numeric,
/// and there is a second cell for every value that is not missing.
std::pair<Vector, Vector> count_levels(VectorView column, Index level_count, IndicesView source,
                                       IndicesView target, VectorView shares);

}  // namespace tlgee
