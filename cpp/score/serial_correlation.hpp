// Row passes over one parameter's influence values, in row order.
#pragma once

#include <utility>

#include "support/types.hpp"

namespace tlgee {

/// Splits the series into equal segments, and returns a column of variance ratios for each. Row j
/// is the variance of the sums of 2^(j+1) successive values, over that of as many independent
/// values. Both variances are about a least-squares line. There is a row for each batch length that
/// leaves four batches in a segment. A segment with no residual variance has ratio 1.
Matrix compute_variance_ratios(VectorView series, Index segment_count);

/// Returns the variance of the sum of a centred series, and the lag window's share of its length.
/// It is Geyer's (1992) initial positive sequence estimator, on sums of about `batch_length`
/// values. The window stops growing at `max_window_share`.
std::pair<double, double> estimate_long_run_variance(VectorView series, Index batch_length,
                                                     double max_window_share);

}  // namespace tlgee
