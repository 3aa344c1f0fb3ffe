// Weighted sums of columns, offered to the search as columns of their own. Products of functions of
// single columns follow an oblique edge or ridge only as a staircase.
#pragma once

#include "learn/sieve/newton.hpp"

namespace tlgee::sieve {

/// The direction in which the fit rises: over the columns in which it bends, and over all that it
/// uses.
Projections find_projections(const Terms& terms, const BinnedFeatures& features);

/// Whether any term uses a column from `first` on.
bool uses_columns_from(const Terms& terms, Index first);

}  // namespace tlgee::sieve
