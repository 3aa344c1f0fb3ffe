#include "learn/sieve/scan.hpp"

#include "learn/sieve/knots.hpp"

namespace tlgee::sieve {
namespace {

/// Proposes the best single level, and the best split of the levels in order of their residuals.
void scan_category(const Histogram& histogram, Index column, double dispersion,
                   std::vector<Proposal>& out) {
  using Sums = Eigen::Array<double, 1, 4>;
  const Sums total = histogram.colwise().sum();
  const auto gain_of = [&](const Sums& in) {
    const Sums rest = total - in;
    if (std::min(in(kCount), rest(kCount)) < kOptions.min_split_rows) return 0.0;
    const double share = in(kCurvature) / total(kCurvature);
    const double noise = in(kNoise) * (1 - share) * (1 - share) + rest(kNoise) * share * share;
    const double variance = std::max(noise, dispersion * in(kCurvature) * (1 - share));
    return in(kGradient) * in(kGradient) / (variance + 1e-12);
  };
  const auto propose = [&](auto first, auto last, double gain, double search, float inside) {
    Factor factor{column, Factor::levels, 0, std::vector<float>(histogram.rows(), 1 - inside)};
    std::for_each(first, last, [&](Index level) { factor.table[level] = inside; });
    out.push_back({std::move(factor), gain, search});
  };
  std::vector<Index> levels;
  for (Index level = 0; level < histogram.rows(); ++level) {
    if (histogram(level, kCount) > 0) levels.push_back(level);
  }
  const auto count = static_cast<double>(levels.size());
  if (count < 2) return;
  const auto single = std::max_element(levels.begin(), levels.end(), [&](Index a, Index b) {
    return gain_of(histogram.row(a)) < gain_of(histogram.row(b));
  });
  for (const float inside : {1.0F, 0.0F}) {
    propose(single, single + 1, gain_of(histogram.row(*single)), 2 * std::log(count - 1), inside);
  }
  if (count < 4 || count > kOptions.max_levels_to_split) return;

  const Bins effects = histogram.col(kGradient) / (histogram.col(kCurvature) + 1e-12);
  std::stable_sort(levels.begin(), levels.end(),
                   [&](Index a, Index b) { return effects(a) < effects(b); });
  Sums running = Sums::Zero();
  double best = 0;
  auto split = levels.begin();
  for (auto level = levels.begin(); level != levels.end(); ++level) {
    running += histogram.row(*level);
    if (gain_of(running) > best) best = gain_of(running), split = level + 1;
  }
  // By chance the best split takes about 2 / pi of the levels' chi-squared sum.
  for (const float inside : {1.0F, 0.0F}) {
    propose(levels.begin(), split, best, 0.64 * count + std::sqrt(count), inside);
  }
}

}  // namespace

Scanner::Scanner(const Product& parent, const Terms& terms, const Residuals& residuals,
                 const BinnedFeatures& features)
    : features_(features), dispersion_(residuals.dispersion), has_parent_(contains(terms, parent)) {
  Singles values(residuals.gradient.size());
  evaluate(parent, features, {0, values.size()}, values.data());
  rows_ = interleaved(values, residuals);
  for (const Term& term : terms) {
    const Product& product = term.product;
    if (product.size() != parent.size() + 1) continue;
    const auto extra = std::mismatch(parent.begin(), parent.end(), product.begin());
    if (std::equal(extra.first, parent.end(), extra.second + 1)) siblings_.push_back(*extra.second);
  }
}

std::vector<Proposal> Scanner::scan(Index column) const {
  const Encoding& encoding = features_[column].encoding;
  Histogram histogram = accumulate(rows_, features_[column]);
  Span span(histogram);
  std::vector<Proposal> proposals;
  if (span.remove(Bins::Ones(encoding.bins)) < 0) return proposals;
  const auto on_bins = [&](const Factor& factor) -> Bins {
    Singles values = Singles::Ones(encoding.bins);
    if (factor.kind == Factor::levels) values = Singles::Map(factor.table.data(), encoding.bins);
    if (factor.kind != Factor::levels)
      factor.multiply(encoding.middles.data(), nullptr, encoding.bins, values.data(), true);
    return values.cast<double>();
  };
  if (features_.is_category(column)) {
    scan_category(histogram, column, dispersion_, proposals);
  } else {
    for (const Factor& sibling : siblings_) {
      if (sibling.column == column) span.remove(on_bins(sibling));
    }
    scan_number(histogram, span, encoding, column, dispersion_, proposals);
    // With no knot to search for, a smooth arch wins over an interval wherever it fits as well.
    if (const Factor bend = bend_in(encoding, column); encoding.bins > 3) {
      proposals.push_back({bend, span.remove(on_bins(bend)) / dispersion_, 1});
    }
  }
  // The gains assume that the parent is in the model. If it is not, a centred factor has them.
  for (std::size_t k = 0, count = has_parent_ ? 0 : proposals.size(); k < count; ++k) {
    Proposal centred = proposals[k];
    if (centred.gain < centred.search || centred.factor.kind == Factor::linear ||
        centred.factor.kind == Factor::step_below)
      continue;
    const auto weights = histogram.col(kCurvature);
    centred.factor.offset = float((on_bins(centred.factor) * weights).sum() / weights.sum());
    proposals.push_back(std::move(centred));
  }
  return proposals;
}

}  // namespace tlgee::sieve
