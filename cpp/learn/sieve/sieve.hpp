// An adaptive linear sieve. Rounds of search propose products of simple shapes and sets of
// levels; stepwise selection keeps those that pay; the kept ones are refitted with almost no
// shrinkage, because shrinkage in both nuisances is what makes intervals miss.
#pragma once

#include "learn/learner.hpp"

namespace tlgee {

class Sieve : public Learner {
 public:
  static constexpr Index kByTests = -1;
  static constexpr Index kByCrossValidation = -2;

  /// `size` is the most terms beside the intercept, or one of the two rules above. The model is
  /// always linear in the last `guides` features.
  Sieve(Index size, Index guides) : size_(size), guides_(guides) {}

  std::shared_ptr<Model> fit(const BinnedFeatures& features, const Task& task,
                             Random random) const override;

 private:
  Index cross_validate(const BinnedFeatures& features, const Task& task, Random random) const;

  Index size_, guides_;
};

}  // namespace tlgee
