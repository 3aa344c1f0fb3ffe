#include "learn/learner.hpp"

#include <numeric>

#include "support/parallel.hpp"

namespace tlgee {

std::vector<Models> cross_fit(const Learner& learner, const BinnedFeatures& features,
                              const std::vector<const Task*>& tasks, IndicesView folds,
                              const std::vector<Index>& chosen,
                              const std::vector<std::uint64_t>& seeds) {
  std::vector<Models> models(tasks.size(), Models(chosen.size()));
  parallel_for(Index(tasks.size() * chosen.size()), [&](Index piece) {
    const std::size_t task = piece / chosen.size(), k = piece % chosen.size();
    Task training = *tasks[task];
    training.weights *= (folds.head(training.rows()).array() != chosen[k]).cast<float>();
    models[task][k] = learner.fit(features, training, Random(seeds[task]).child(chosen[k]));
  });
  return models;
}

Vector cross_predict(const Models& models, const BinnedFeatures& features, IndicesView folds) {
  if (models.size() == 1) return models[0]->predict(features).cast<double>();
  Vector fit(features.rows());
  for_blocks(features.rows(), 8192, [&](Block block) {
    for (std::size_t k = 0; k < models.size(); ++k) {
      const Indices rows =
          rows_labelled(folds.segment(block.begin, block.size), Index(k)).array() + block.begin;
      fit(rows) = models[k]->predict(features.take(rows)).cast<double>();
    }
  });
  return fit;
}

Indices random_parts(const Task& task, Index parts, Random random) {
  const auto group = [&](Index i) { return task.groups.size() > 0 ? task.groups(i) : i; };
  const Index groups = task.groups.size() > 0 ? task.groups.maxCoeff() + 1 : task.rows();
  // Groups are dealt in turn, the side above the mean response first, so that each part gets
  // both sides of a ratio and its share of rare events.
  std::vector<int> sides(groups, -1);
  const float mean = (task.response * task.weights).sum() / task.weights.sum();
  for (Index i = 0; i < task.rows(); ++i) {
    if (task.weights(i) > 0)
      sides[group(i)] = std::max<int>(sides[group(i)], task.response(i) > mean);
  }
  std::vector<Index> order(groups), part_of(groups);
  for (Index g = 0; g < groups; ++g) {
    order[g] = g;
    std::swap(order[g], order[random.bits(g) % (g + 1)]);
  }
  Index dealt = 0;
  for (const int side : {1, 0}) {
    for (const Index g : order) {
      if (sides[g] == side) part_of[g] = dealt++ % parts;
    }
  }
  Indices labels(task.rows());
  for (Index i = 0; i < task.rows(); ++i) labels(i) = task.weights(i) > 0 ? part_of[group(i)] : -1;
  return labels;
}

Indices rows_labelled(IndicesView labels, Index label, bool equal) {
  Indices rows(labels.size() + 1);
  Index count = 0;
  for (Index i = 0; i < labels.size(); ++i) {
    rows(count) = i;
    count += int(labels(i) >= 0) & int((labels(i) == label) == equal);
  }
  return rows.head(count);
}

double total_loss(const Model& model, const BinnedFeatures& features, const Task& task) {
  if (task.rows() == 0) return 0;
  LossTerms terms;
  const Singles fit = model.predict(features).head(task.rows()).max(task.lower).min(task.upper);
  task.evaluate({0, task.rows()}, fit, terms);
  return terms.value.cast<double>().sum();
}

}  // namespace tlgee
