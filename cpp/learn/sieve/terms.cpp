#include "learn/sieve/terms.hpp"

#include <algorithm>
#include <cmath>

namespace tlgee::sieve {

void Factor::multiply(const float* values, const Bin* bins, Index count, float* out,
                      bool first) const {
  const float t = knot, shift = offset;
  const auto apply = [&](const auto* inputs, auto function) {
    if (first) {
#pragma omp simd
      for (Index i = 0; i < count; ++i) out[i] = function(inputs[i]) - shift;
    } else {
#pragma omp simd
      for (Index i = 0; i < count; ++i) out[i] *= function(inputs[i]) - shift;
    }
  };
  const auto by = [&](auto function) { apply(values, function); };
  switch (kind) {
    case linear:
      return by([](float x) { return x; });
    case hinge_above:
      return by([t](float x) { return x > t ? x - t : 0.0F; });
    case hinge_below:
      return by([t](float x) { return x < t ? t - x : 0.0F; });
    case step_above:
      return by([t](float x) { return x >= t ? 1.0F : 0.0F; });
    case step_below:
      return by([t](float x) { return x < t ? 1.0F : 0.0F; });
    case between:
      return by([t, reach = radius](float x) { return std::abs(x - t) < reach ? 1.0F : 0.0F; });
    case bump:
      return by([t, inverse = 1 / radius](float x) {
        const float distance = (x - t) * inverse, height = 1 - distance * distance;
        const float squared = height > 0 ? height * height : 0.0F;
        return squared * squared;
      });
    case levels:
      return apply(bins, [entries = table.data()](int bin) { return entries[bin]; });
  }
}

Factor bump_at(const Encoding& encoding, Index column, double share, double reach) {
  const std::vector<float>& middles = encoding.middles;
  const auto quantile = [&](double u) {
    return middles[Index(u * double(middles.size() - 1) + 0.5)];
  };
  const double low = std::max(share - reach, 0.02), high = std::min(share + reach, 0.98);
  const double spread = (quantile(high) - quantile(low)) / (high - low);
  return {column, Factor::bump, quantile(share), {}, float(2.5 * reach * std::max(spread, 1e-3))};
}

Product times(Product product, const Factor& factor) {
  product.insert(std::upper_bound(product.begin(), product.end(), factor), factor);
  return product;
}

Product without(Product product, std::size_t position) {
  product.erase(product.begin() + static_cast<Index>(position));
  return product;
}

void evaluate(const Product& product, const BinnedFeatures& features, Block rows, float* out) {
  if (product.empty()) std::fill_n(out, rows.size, 1.0F);
  for (const Factor& factor : product) {
    const BinnedFeatures::Column& column = features[factor.column];
    const float* values = factor.kind == Factor::levels ? nullptr : &column.values(rows.begin);
    factor.multiply(values, column.bins.data() + rows.begin, rows.size, out,
                    &factor == product.data());
  }
}

void add_term(const Term& term, const BinnedFeatures& features, Block rows, float* values,
              float* fit) {
  evaluate(term.product, features, rows, values);
  const float centre = term.centre, coefficient = float(term.coefficient);
#pragma omp simd
  for (Index i = 0; i < rows.size; ++i) fit[i] += coefficient * (values[i] -= centre);
}

bool contains(const Terms& terms, const Product& product) {
  return std::any_of(terms.begin(), terms.end(),
                     [&](const Term& term) { return term.product == product; });
}

Singles linear_predictor(const Terms& terms, const BinnedFeatures& features, Index rows) {
  Singles fit = Singles::Zero(rows);
  for_blocks(rows, 16384, [&](Block block) {
    Singles values;
    for_tiles(block, 1024, [&](Block tile) {
      values.resize(tile.size);
      for (const Term& term : terms)
        add_term(term, features, tile, values.data(), &fit(tile.begin));
    });
  });
  return fit;
}

Vector Projection::values(const BinnedFeatures& features) const {
  Singles sum = Singles::Zero(features.rows());
  for (const auto& [column, weight] : weights) sum += weight * features[column].values;
  return sum.cast<double>();
}

BinnedFeatures extended(const BinnedFeatures& features, const Projections& projections) {
  BinnedFeatures all = features;
  for (const Projection& projection : projections) {
    all = all.join(BinnedFeatures(projection.values(features), {projection.encoding}));
  }
  return all;
}

Singles SieveModel::predict(const BinnedFeatures& features) const {
  return linear_predictor(terms, extended(features, projections), features.rows())
      .max(lower)
      .min(upper);
}

}  // namespace tlgee::sieve
