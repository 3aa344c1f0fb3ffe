#include "impute/sample_law.hpp"

#include "support/parallel.hpp"
#include "support/search.hpp"

namespace tlgee {

SampleLaw::SampleLaw(Eigen::Ref<const RowMajor<double>> values,
                     Eigen::Ref<const RowMajor<float>> chances)
    : outcomes(values.rows(), values.cols()), cumulative(chances.rows(), chances.cols()) {
  // These can be hundreds of megabytes.
  for_blocks(values.rows(), ceil_div(1 << 17, values.cols()), [&](Block block) {
    const auto rows = [&](auto& all) { return all.middleRows(block.begin, block.size); };
    rows(outcomes) = rows(values);
    if (chances.size() > 0) rows(cumulative) = rows(chances);
  });
}

void SampleLaw::cdf(const std::int64_t* rows, const double* t, Index count, double* out) const {
  const Index size = outcomes.cols();
  for (Index k = 0; k < count; ++k) {
    const Index below = count_at_most(&outcomes(rows[k], 0), size, t[k]);
    out[k] = cumulative.size() == 0 || below == 0 ? double(below) / double(size)
                                                  : cumulative(rows[k], below - 1);
  }
}

void SampleLaw::quantiles(Index row, const double* u, Index count, double* out) const {
  const Index last = outcomes.cols() - 1;
  for (Index k = 0; k < count; ++k) {
    out[k] = outcomes(row, cumulative.size() == 0 ? std::min(Index(u[k] * double(last + 1)), last)
                                                  : count_at_most(&cumulative(row, 0), last, u[k]));
  }
}

}  // namespace tlgee
