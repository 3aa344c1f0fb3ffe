// Ridge regression on the numeric features and on the levels of small categories. The penalty
// maximises the marginal likelihood, so the fit is the predictor of normal random coefficients.
#pragma once

#include "learn/learner.hpp"

namespace tlgee {

struct RidgeOptions {
  std::size_t max_terms = 512;
  Index max_levels = 16;  ///< Of a category that gets indicators.
  // The penalties that are tried, in decreasing order, as multiples of the number of terms.
  double max_penalty = 100;
  double min_penalty = 0.03;
  double penalty_step = 3;
};

/// For the squared loss only.
class Ridge : public Learner {
 public:
  explicit Ridge(RidgeOptions options = {}) : options_(options) {}

  std::shared_ptr<Model> fit(const BinnedFeatures& features, const Task& task,
                             Random random) const override;

 private:
  RidgeOptions options_;
};

}  // namespace tlgee
