#include "learn/sieve/projections.hpp"

#include "support/cholesky.hpp"
#include "support/products.hpp"

namespace tlgee::sieve {

Projections find_projections(const Terms& terms, const BinnedFeatures& features) {
  enum Use { unused, straight, bent };
  std::vector<Use> uses(features.width(), unused);
  for (const Term& term : terms) {
    for (const Factor& factor : term.product) {
      if (features.is_category(factor.column) || features[factor.column].encoding.bins < 3)
        continue;
      const bool line = term.product.size() == 1 && factor.kind == Factor::linear;
      uses[factor.column] = std::max(uses[factor.column], line ? straight : bent);
    }
  }
  std::vector<Index> used;
  for (Index j = 0; j < features.width(); ++j) {
    if (uses[j] != unused) used.push_back(j);
  }
  const auto count = static_cast<Index>(used.size());
  if (count < 2) return {};

  Eigen::MatrixXf columns(features.rows(), count + 1);
  for (Index k = 0; k < count; ++k)
    columns.col(k) = features[used[k]].values - features[used[k]].values.mean();
  columns.col(count) = linear_predictor(terms, features, features.rows());
  Matrix gram = Matrix::Zero(count + 1, count + 1);
  for_tiles({0, features.rows()}, 1024,
            [&](Block tile) { add_gram(columns.middleRows(tile.begin, tile.size), gram); });
  const Vector slopes = Cholesky(gram.topLeftCorner(count, count), 1e-4)
                            .solve(gram.row(count).head(count).transpose());

  Projections projections;
  for (const Use least : {bent, straight}) {
    Projection projection;
    for (Index k = 0; k < count; ++k) {
      if (uses[used[k]] >= least) projection.weights.emplace_back(used[k], float(slopes(k)));
    }
    const std::size_t size = projection.weights.size();
    if (size < 2 || (!projections.empty() && projections[0].weights.size() == size)) continue;
    const std::vector<Encoding> plan =
        BinnedFeatures::plan(projection.values(features), features.rows(), {0});
    if (plan.empty()) continue;
    projection.encoding = plan[0];
    projections.push_back(std::move(projection));
  }
  return projections;
}

bool uses_columns_from(const Terms& terms, Index first) {
  return std::any_of(terms.begin(), terms.end(), [&](const Term& term) {
    return std::any_of(term.product.begin(), term.product.end(),
                       [&](const Factor& factor) { return factor.column >= first; });
  });
}

}  // namespace tlgee::sieve
