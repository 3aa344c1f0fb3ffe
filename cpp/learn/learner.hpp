#pragma once

#include <memory>
#include <vector>

#include "learn/features.hpp"
#include "learn/loss.hpp"
#include "support/random.hpp"

namespace tlgee {

class Model {
 public:
  virtual ~Model() = default;
  virtual Singles predict(const BinnedFeatures& features) const = 0;
};

using Models = std::vector<std::shared_ptr<Model>>;

/// A function class with a way to minimise a loss over it.
class Learner {
 public:
  virtual ~Learner() = default;
  virtual std::shared_ptr<Model> fit(const BinnedFeatures& features, const Task& task,
                                     Random random) const = 0;
};

/// For each task, with its own seed: a model for each chosen fold, fitted without that fold's rows.
std::vector<Models> cross_fit(const Learner& learner, const BinnedFeatures& features,
                              const std::vector<const Task*>& tasks, IndicesView folds,
                              const std::vector<Index>& chosen,
                              const std::vector<std::uint64_t>& seeds);

/// Each row's prediction by the model of its fold.
Vector cross_predict(const Models& models, const BinnedFeatures& features, IndicesView folds);

/// Splits the rows of positive weight into parts at random, keeping groups whole. Others get -1.
Indices random_parts(const Task& task, Index parts, Random random);

/// The rows whose label is, or is not, the given one. Negative labels are never included.
Indices rows_labelled(IndicesView labels, Index label, bool equal = true);

/// The weighted loss of the model over the task's rows.
double total_loss(const Model& model, const BinnedFeatures& features, const Task& task);

}  // namespace tlgee
