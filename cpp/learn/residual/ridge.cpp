#include "learn/residual/ridge.hpp"

#include <cmath>

#include "learn/sieve/newton.hpp"
#include "support/cholesky.hpp"

namespace tlgee {
namespace {

/// The intercept, then terms from the last feature backwards, so that guides are never left out.
sieve::Terms list_linear_terms(const BinnedFeatures& features, const RidgeOptions& options) {
  using sieve::Factor;
  sieve::Terms terms(1);
  for (Index j = features.width() - 1; j >= 0 && terms.size() <= options.max_terms; --j) {
    const Index bins = features[j].encoding.bins;
    if (!features.is_category(j)) {
      terms.push_back({{{j, Factor::linear}}});
      continue;
    }
    // Bin 0 pools the rare levels. Two levels need only one indicator.
    for (Index bin = bins == 3 ? 2 : 1; bins <= options.max_levels + 1 && bin < bins; ++bin) {
      Factor indicator{j, Factor::levels, 0, std::vector<float>(bins)};
      indicator.table[bin] = 1;
      terms.push_back({{std::move(indicator)}});
    }
  }
  return terms;
}

}  // namespace

std::shared_ptr<Model> Ridge::fit(const BinnedFeatures& features, const Task& task, Random) const {
  sieve::Terms terms = list_linear_terms(features, options_);
  const auto size = Index(terms.size()) - 1;
  const sieve::Expansion at = sieve::expand(terms, features, task);
  const double total_weight = at.hessian(0, 0);
  const double row_count = double((task.weights > 0).count());
  if (size == 0 || row_count < 2)
    return std::make_shared<sieve::SieveModel>(terms, sieve::Projections{}, task.lower, task.upper);

  // The moments about the means.
  const Vector means = at.hessian.col(0).tail(size) / total_weight;
  const double mean_response = -at.gradient(0) / total_weight;
  const Matrix gram =
      at.hessian.bottomRightCorner(size, size) - total_weight * means * means.transpose();
  const Vector products = -at.gradient.tail(size) - total_weight * mean_response * means;
  const double sum_of_squares = 2 * at.value - total_weight * mean_response * mean_response;

  // A number is penalised as if it had variance 1, and an indicator as if it had variance 1/4.
  Vector scales(size);
  for (Index k = 0; k < size; ++k) {
    const bool is_indicator =
        features[terms[k + 1].product[0].column].encoding.kind != Encoding::number;
    scales(k) = (is_indicator ? 0.25 : std::max(gram(k, k) / total_weight, 1e-4)) * total_weight /
                row_count;
  }

  Vector coefficients = Vector::Zero(size);
  double best_deviance = kInfinity;
  for (double penalty = options_.max_penalty; penalty >= options_.min_penalty;
       penalty /= options_.penalty_step) {
    const Vector ridge = penalty * double(size) * scales;
    Matrix penalized = gram;
    penalized.diagonal() += ridge;
    const Cholesky factor(penalized);
    const Matrix whitened = factor.whiten(products);
    const double deviance = row_count * std::log(sum_of_squares - whitened.squaredNorm()) +
                            factor.log_determinant() - ridge.array().log().sum();
    if (!(deviance < best_deviance)) break;
    best_deviance = deviance;
    coefficients = factor.unwhiten(whitened);
  }
  terms[0].coefficient = mean_response - means.dot(coefficients);
  for (Index k = 0; k < size; ++k) terms[k + 1].coefficient = coefficients(k);
  return std::make_shared<sieve::SieveModel>(terms, sieve::Projections{}, task.lower, task.upper);
}

}  // namespace tlgee
