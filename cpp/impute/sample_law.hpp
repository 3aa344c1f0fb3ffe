#pragma once

#include "impute/law.hpp"

namespace tlgee {

/// A law with its own outcomes at each row: a sampler's draws, or a kernel's neighbours.
struct SampleLaw : Law {
  SampleLaw(Eigen::Ref<const RowMajor<double>> outcomes,
            Eigen::Ref<const RowMajor<float>> cumulative);

  Index rows() const override { return outcomes.rows(); }
  void cdf(const std::int64_t* rows, const double* t, Index count, double* out) const override;
  void quantiles(Index row, const double* u, Index count, double* out) const override;

  RowMajor<double> outcomes;   ///< Rising in each row.
  RowMajor<float> cumulative;  ///< The distribution function at each; empty for equal weights.
};

}  // namespace tlgee
