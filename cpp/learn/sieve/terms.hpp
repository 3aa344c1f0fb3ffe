// The sieve's basis functions: products of at most three factors, each a function of one column.
#pragma once

#include <tuple>
#include <vector>

#include "learn/learner.hpp"
#include "learn/sieve/options.hpp"

namespace tlgee::sieve {

inline constexpr std::size_t kMostFactors = 3;

struct Factor {
  enum Kind : int {
    linear,
    hinge_above,
    hinge_below,
    step_above,
    step_below,
    between,
    levels,
    bump
  };

  Index column = 0;
  Kind kind = linear;
  float knot = 0;
  std::vector<float> table = {};  ///< The value at each level of a category.
  float radius = 0;               ///< How far from the knot an interval or a bump reaches.
  float offset = 0;               ///< Subtracted from the value.

  /// Multiplies `out` by the factor at `count` values of its column; the `first` overwrites it.
  void multiply(const float* values, const Bin* bins, Index count, float* out, bool first) const;

  auto key() const { return std::tie(column, kind, knot, table, radius, offset); }
  bool operator==(const Factor& other) const { return key() == other.key(); }
  bool operator<(const Factor& other) const { return key() < other.key(); }
};

/// A bump at the given share of a column's rows, which falls to a half over `reach` of them.
Factor bump_at(const Encoding& encoding, Index column, double share, double reach);

/// One smooth arch over a whole column.
inline Factor bend_in(const Encoding& encoding, Index column) {
  return bump_at(encoding, column, 0.5, 0.5);
}

/// Factors in sorted order. No factors is the constant 1.
using Product = std::vector<Factor>;

Product times(Product product, const Factor& factor);
Product without(Product product, std::size_t position);
void evaluate(const Product& product, const BinnedFeatures& features, Block rows, float* out);

/// coefficient * (product - centre).
struct Term {
  Product product;
  double cost = 0;  ///< The chi-squared statistic that it must reach to enter the model.
  double coefficient = 0;
  float centre = 0;
  double penalty = 0;     ///< The ridge penalty on the coefficient.
  double variance = 0;    ///< Of the product, under the curvature's weights.
  double dispersion = 1;  ///< The variance of its gradient over its curvature.
};

/// The first term is the intercept.
using Terms = std::vector<Term>;

/// Writes product - centre to `values`, and adds the term to `fit`.
void add_term(const Term& term, const BinnedFeatures& features, Block rows, float* values,
              float* fit);

bool contains(const Terms& terms, const Product& product);
Singles linear_predictor(const Terms& terms, const BinnedFeatures& features, Index rows);

/// A weighted sum of columns.
struct Projection {
  std::vector<std::pair<Index, float>> weights;
  Encoding encoding;

  Vector values(const BinnedFeatures& features) const;
};

using Projections = std::vector<Projection>;

/// The features, then one for each projection.
BinnedFeatures extended(const BinnedFeatures& features, const Projections& projections);

struct SieveModel : Model {
  SieveModel(Terms all, Projections sums, float least, float most)
      : terms(std::move(all)), projections(std::move(sums)), lower(least), upper(most) {}
  Singles predict(const BinnedFeatures& features) const override;

  Terms terms;
  Projections projections;
  float lower, upper;
};

}  // namespace tlgee::sieve
