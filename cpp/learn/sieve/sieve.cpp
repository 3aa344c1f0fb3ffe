#include "learn/sieve/sieve.hpp"

#include <cmath>

#include "learn/sieve/projections.hpp"
#include "learn/sieve/proposer.hpp"
#include "learn/sieve/stepwise.hpp"

namespace tlgee {
namespace sieve {
namespace {

struct Limits {
  double strictness;
  std::size_t terms;
  int rounds;
};

/// About `size` of the training rows, reweighted to stand for all, with mean weight 1. Where the
/// response is binary, the rarer side is kept first.
std::pair<BinnedFeatures, Task> subsample(const BinnedFeatures& features, const Task& task,
                                          Index size, Random random) {
  const bool binary = (task.response == 0 || task.response == 1).all();
  const auto side = [&](Index i) { return binary && task.response(i) == 1; };
  double counts[2] = {0, 0};
  for (Index i = 0; i < task.rows(); ++i) counts[side(i)] += task.weights(i) > 0;
  double chances[2];
  for (const int s : {0, 1}) {
    chances[s] =
        std::min(1.0, std::max(double(size) / 2, double(size) - counts[1 - s]) / counts[s]);
  }
  Indices rows(task.rows() + 1);
  Index count = 0;
  for (Index i = 0; i < task.rows(); ++i) {
    rows(count) = i;
    count += int(task.weights(i) > 0) & int(random.uniform(i) < chances[side(i)]);
  }
  rows.conservativeResize(count);
  Task part = task.take(rows);
  for (Index k = 0; k < count; ++k) part.weights(k) /= float(chances[side(rows(k))]);
  part.weights /= part.weights.mean();
  return {features.take(rows), std::move(part)};
}

void fit_coefficients(Terms& terms, const BinnedFeatures& features, const Task& task) {
  minimise(terms, expand(terms, features, task), features, task);
}

void refit(Terms& terms, const BinnedFeatures& features, const Task& task) {
  describe(terms, Residuals(terms, features, task), features, task);
  fit_coefficients(terms, features, task);
}

/// Refits the chosen terms. If the expansion misled, it starts again from the earlier coefficients.
void settle(Terms& terms, const Terms& earlier, double earlier_value, double dispersion,
            const BinnedFeatures& features, const Task& task) {
  Expansion at = expand(terms, features, task);
  if (!(at.value < earlier_value + 10 * dispersion)) {
    for (Term& term : terms) {
      const auto same = std::find_if(earlier.begin(), earlier.end(),
                                     [&](const Term& old) { return old.product == term.product; });
      term.coefficient = same == earlier.end() ? 0 : same->coefficient;
    }
    at = expand(terms, features, task);
  }
  minimise(terms, std::move(at), features, task);
}

using Breadth = Proposer::Breadth;

/// One round of proposals and selection. Returns the net gain.
double grow(Terms& terms, Proposer& proposer, Breadth breadth, const BinnedFeatures& features,
            const Task& task, const Limits& limits) {
  const Residuals residuals(terms, features, task);
  const std::size_t in_model = terms.size();
  const Terms candidates = proposer.propose(terms, residuals, breadth);
  if (candidates.empty()) return 0;
  terms.insert(terms.end(), candidates.begin(), candidates.end());
  describe(terms, residuals, features, task);
  const Terms earlier(terms.begin(), terms.begin() + Index(in_model));
  const Expansion at = expand(terms, features, task);
  const double gain = select_stepwise(terms, in_model, at, limits.terms);
  if (!task.loss->quadratic()) settle(terms, earlier, at.value, at.dispersion(), features, task);
  return gain;
}

/// Grows the model on these rows.
void search(Terms& terms, const BinnedFeatures& features, const Task& task, const Limits& limits,
            bool fresh) {
  Proposer proposer(features, task, limits.strictness);
  Breadth breadth = fresh ? Breadth::main_effects : Breadth::all_pairs;
  for (int round = 0; round < limits.rounds; ++round) {
    const bool stalled =
        grow(terms, proposer, breadth, features, task, limits) < kOptions.min_round_gain;
    if (stalled && breadth >= Breadth::all_pairs) break;
    const bool affordable =
        features.width() <= kOptions.max_columns_for_all_pairs || round % 4 == 0;
    breadth = stalled || affordable ? Breadth::all_pairs : Breadth::used_parents;
    if (fresh && round == 0) breadth = Breadth::triples;
  }
}

/// Offers the search weighted sums of the columns in use. Returns them if it takes any.
Projections search_projections(Terms& terms, const BinnedFeatures& features, const Task& task,
                               Limits limits) {
  const Projections projections = find_projections(terms, features);
  if (projections.empty()) return {};
  const BinnedFeatures wider = extended(features, projections);
  Proposer proposer(wider, task, limits.strictness, features.width());
  grow(terms, proposer, Breadth::new_columns, wider, task, limits);
  if (!uses_columns_from(terms, features.width())) return {};
  limits.rounds = kOptions.max_later_rounds;
  search(terms, wider, task, limits, false);
  return projections;
}

Task for_choosing(Task task) {
  if (auto loss = task.loss->steadier()) task.loss = std::move(loss);
  return task;
}

/// The rows that a search last ran on.
struct Searched {
  BinnedFeatures features;
  Task task;
  bool all_rows;
};

Limits limits_for(Index size, Index rows, std::size_t fixed_terms) {
  const bool by_tests = size == Sieve::kByTests;
  const auto room = static_cast<std::size_t>(
      by_tests
          ? std::min({double(rows) / kOptions.min_rows_per_term,
                      kOptions.base_terms + kOptions.terms_per_root_row * std::sqrt(double(rows)),
                      double(kOptions.max_terms)})
          : double(size));
  return {by_tests ? std::min(1.0, std::log(double(rows)) / kOptions.full_cost_log_rows)
                   : kOptions.fixed_size_cost_factor,
          fixed_terms + room, room > 0 ? kOptions.max_rounds : 0};
}

/// Searches on ever more rows. It stops short of them all on large samples, where its error of
/// order rows^(-2/3) is already below the standard error.
Searched search_in_stages(Terms& terms, const BinnedFeatures& features, const Task& task,
                          Limits& limits, Index rows, Random random) {
  const Index last = std::min(
      rows, std::max(kOptions.first_stage_rows,
                     Index(kOptions.search_rows_factor * std::pow(double(rows), 2.0 / 3))));
  if (last > 3 * kOptions.first_stage_rows)
    limits.rounds -= std::min(limits.rounds, kOptions.max_later_rounds + 1);
  for (Index size = std::min(rows, kOptions.first_stage_rows), stage = 0;;
       size = std::min(4 * size, last), ++stage) {
    if (size > last * 2 / 3) size = last;
    auto [part, drawn] = subsample(features, task, size, random);
    Task part_task = for_choosing(std::move(drawn));
    if (terms.size() > 1) refit(terms, part, part_task);
    search(terms, part, part_task, limits, stage == 0);
    limits.rounds = std::min(limits.rounds, kOptions.max_later_rounds);
    if (size == last) return {std::move(part), std::move(part_task), size == rows};
  }
}

Task with_mean_weight_one(Task task, Index rows) {
  task.weights *= float(rows) / task.weights.sum();
  return task;
}

/// Adds projections to the terms that were found, and fits them all.
Projections complete(Terms& terms, const BinnedFeatures& features, const Task& task,
                     const Searched& searched, const Limits& limits) {
  const Projections projections =
      search_projections(terms, searched.features, searched.task, limits);
  if (!searched.all_rows || searched.task.loss != task.loss)
    fit_coefficients(terms, extended(features, projections), task);
  return projections;
}

}  // namespace
}  // namespace sieve

std::shared_ptr<Model> Sieve::fit(const BinnedFeatures& features, const Task& task,
                                  Random random) const {
  using namespace sieve;
  if (size_ == kByCrossValidation) {
    return Sieve(cross_validate(features, for_choosing(task), random.child(0)), guides_)
        .fit(features, task, random);
  }
  Terms terms{{{}, 0, task.best_constant()}};
  Projections projections;
  if (const Index rows = (task.weights > 0).count(); rows >= 2 && features.width() > 0) {
    for (Index j = features.width() - guides_; j < features.width(); ++j)
      terms.push_back({{{j, Factor::linear}}});
    Limits limits = limits_for(size_, rows, terms.size());
    const Searched searched = search_in_stages(terms, features, task, limits, rows, random);
    const Task whole = with_mean_weight_one(task, rows);
    if (size_ == kByTests) {
      projections = complete(terms, features, whole, searched, limits);
    } else {
      fit_coefficients(terms, features, whole);
    }
  }
  return std::make_shared<SieveModel>(terms, projections, task.lower, task.upper);
}

Index Sieve::cross_validate(const BinnedFeatures& features, const Task& task, Random random) const {
  using sieve::kOptions;
  const Indices parts = random_parts(task, kOptions.validation_parts, random);
  const Index rows = (task.weights > 0).count(),
              splits = rows > kOptions.max_rows_for_all_parts ? 1 : kOptions.validation_parts;
  Index best_size = 0;
  double best = kInfinity;
  for (Index size = 0, misses = 0;
       misses < 2 && size <= std::min<Index>(rows / 4, kOptions.max_terms);
       size += std::max<Index>(1, size * 2 / 3)) {
    const double loss = sum_blocks(splits, 1, [&](Block split) {
      Task training = task;
      training.weights *= (parts.array() != split.begin).cast<float>();
      const Indices held = rows_labelled(parts, split.begin);
      const auto model = Sieve(size, guides_).fit(features, training, random);
      return total_loss(*model, features.take(held), task.take(held));
    });
    misses = loss < best || size < 4 ? 0 : misses + 1;
    if (loss < best) best = loss, best_size = size;
  }
  return best_size;
}

}  // namespace tlgee
