// The kernel estimate of the law of Y given X (Wang and Chen, 2009), over each row's neighbours:
//
//   F(y | x) = sum_i K((x_i - x) / h) 1{y_i <= y} / sum_i K((x_i - x) / h),  with K Gaussian.
#pragma once

#include "support/types.hpp"

namespace tlgee {

/// A line for each row, and a column for each of its neighbours.
using Neighbours = Eigen::Ref<const RowMajor<double>>;

/// The neighbours' outcomes in rising order, and the kernel law's distribution function at each.
std::pair<RowMajor<double>, RowMajor<float>> kernel_law(Neighbours distances, Neighbours outcomes,
                                                        Neighbours weights, double bandwidth);

/// The bandwidth whose laws have the least ranked probability score at the held-out outcomes.
double choose_bandwidth(Neighbours distances, Neighbours outcomes, Neighbours weights,
                        VectorView held_out);

}  // namespace tlgee
