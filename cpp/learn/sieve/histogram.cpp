#include "learn/sieve/histogram.hpp"

#include "support/packet.hpp"

namespace tlgee::sieve {
namespace {

/// The four sums' terms, in the order of `Sum`, for one row or a register of them.
template <class Values>
simd::PacketBlock<Values, 4> terms_at(const Singles& parent, const Residuals& residuals,
                                      Index row) {
  const auto load = [&](const Singles& all) { return simd::ploadu<Values>(all.data() + row); };
  const Values p = load(parent), gradient = simd::pmul(load(residuals.gradient), p);
  const Values zero = simd::pset1<Values>(0), one = simd::pset1<Values>(1);
  return {{gradient, simd::pmul(simd::pmul(load(residuals.curvature), p), p),
           simd::pmul(gradient, gradient), simd::pselect(simd::pcmp_eq(p, zero), zero, one)}};
}

}  // namespace

Eigen::Array4Xf interleaved(const Singles& parent, const Residuals& residuals) {
  constexpr Index lanes = kLanes<float>;
  Eigen::Array4Xf rows(4, parent.size());
  Index i = 0;
  for (; i + lanes <= parent.size(); i += lanes) {
    auto terms = terms_at<Packet<float>>(parent, residuals, i);
    simd::ptranspose(terms);
    for (Index k = 0; k < 4; ++k) simd::pstoreu(&rows(0, i) + k * lanes, terms.packet[k]);
  }
  for (; i < parent.size(); ++i)
    std::copy_n(terms_at<float>(parent, residuals, i).packet, 4, &rows(0, i));
  return rows;
}

Histogram accumulate(const Eigen::Array4Xf& rows, const BinnedFeatures::Column& column) {
  // Alternate rows go to separate copies, so that a run of one bin does not wait on its own stores.
  const Index size = column.encoding.bins, copies = size <= 64 ? 4 : 2;
  Eigen::Array4Xf sums = Eigen::Array4Xf::Zero(4, copies * size);
  const Index offsets[] = {0, size, 2 % copies * size, 3 % copies * size};
  const Bin* bins = column.bins.data();
  const auto add = [from = rows.data(), to = sums.data()](Index bin, Index row) {
    Eigen::Array4f::Map(to + 4 * bin) += Eigen::Array4f::Map(from + 4 * row);
  };
  const Index count = rows.cols();
  Index i = 0;
  for (; i + 4 <= count; i += 4) {
    for (Index k = 0; k < 4; ++k) add(offsets[k] + bins[i + k], i + k);
  }
  for (; i < count; ++i) add(bins[i], i);
  for (Index k = 1; k < copies; ++k) sums.leftCols(size) += sums.middleCols(k * size, size);
  return sums.leftCols(size).transpose().cast<double>();
}

}  // namespace tlgee::sieve
