#include "learn/sieve/proposer.hpp"

#include <cmath>
#include <numeric>

#include "learn/sieve/scan.hpp"
#include "support/products.hpp"

namespace tlgee::sieve {
namespace {

/// A length at which every column starts on a cache line.
Index padded(Index rows) { return ceil_div(rows, 16) * 16; }

void standardise(Eigen::Ref<Singles> values) {
  values -= values.mean();
  const float spread = std::sqrt(values.square().mean());
  values *= spread > 1e-6F ? 1 / spread : 0;
}

/// Each level's mean response, shrunk towards the overall mean.
Factor level_means(const BinnedFeatures& features, Index column, const Task& task) {
  const BinnedFeatures::Column& codes = features[column];
  const float mean = (task.response * task.weights).sum() / task.weights.sum();
  Singles sums = Singles::Zero(codes.encoding.bins), counts = Singles::Constant(sums.size(), 10);
  for (Index i = 0; i < task.rows(); ++i) {
    sums(codes.bins[i]) += task.weights(i) * (task.response(i) - mean);
    counts(codes.bins[i]) += task.weights(i);
  }
  sums /= counts;
  return {column, Factor::levels, 0, {sums.begin(), sums.end()}};
}

/// The positions of the largest values, largest first.
std::vector<Index> largest(const Eigen::Ref<const Vector>& values, std::size_t count) {
  std::vector<Index> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  count = std::min(count, order.size());
  std::partial_sort(
      order.begin(), order.begin() + Index(count), order.end(),
      [&](Index a, Index b) { return values(a) != values(b) ? values(a) > values(b) : a < b; });
  order.resize(count);
  return order;
}

}  // namespace

Proposer::Proposer(const BinnedFeatures& features, const Task& task, double strictness,
                   Index first_new)
    : features_(features),
      task_(task),
      strictness_(strictness),
      first_new_(first_new),
      main_gains_(Vector::Zero(features.width())) {
  for (Index j = 0; j < features.width(); ++j) {
    Factor& plain = plain_.emplace_back(Factor{j, Factor::linear});
    if (features.is_category(j)) {
      plain = {j, Factor::levels, 0, std::vector<float>(features[j].encoding.bins)};
      plain.table[1] = 1;
    } else if (features[j].encoding.bins == 2) {
      plain = {j, Factor::step_above, features[j].encoding.knots[0]};
    }
  }
}

void Proposer::make_shapes() {
  const BinnedFeatures& features = features_;
  const Block all{0, features.rows()};
  shapes_.resize(padded(features.rows()), 2 * features.width());
  for_blocks(features.width(), ceil_div(100000, all.size), [&](Block columns) {
    Singles first(all.size), second(all.size);
    for (Index j = columns.begin; j < columns.end(); ++j) {
      evaluate({plain_[j]}, features, all, first.data());
      standardise(first);
      second = first.abs();
      if (features.is_category(j))
        evaluate({level_means(features, j, task_)}, features, all, second.data());
      standardise(second);
      second -= (first * second).mean() * first;
      if (second.square().mean() < 1e-4F) second.setZero();
      standardise(second);
      shapes_.col(2 * j).head(all.size) = first;
      shapes_.col(2 * j + 1).head(all.size) = second;
    }
  });
}

void Proposer::screen(const std::vector<Product>& parents, const Residuals& residuals,
                      Scans& scans) const {
  const Index rows = features_.rows(), width = features_.width();
  Matrix statistics(width, Index(parents.size()));
  for_blocks(statistics.cols(), 12, [&](Block block) {
    Eigen::MatrixXf weighted(padded(rows), block.size);
    Eigen::RowVectorXd noise(block.size);
    for (Index k = 0; k < block.size; ++k) {
      auto values = Singles::MapAligned(weighted.col(k).data(), rows);
      evaluate(parents[block.begin + k], features_, {0, rows}, values.data());
      values = (values - values.mean()) * residuals.gradient;
      noise(k) = double(values.square().sum()) + 1e-40;
    }
    Matrix scores = Matrix::Zero(2 * width, block.size);
    for_tiles({0, rows}, 1024, [&](Block tile) {
      add_cross(shapes_.middleRows(tile.begin, tile.size),
                weighted.middleRows(tile.begin, tile.size), scores);
    });
    for (Index j = 0; j < width; ++j) {
      statistics.row(j).segment(block.begin, block.size) =
          scores.middleRows(2 * j, 2).colwise().squaredNorm().cwiseQuotient(noise);
    }
  });
  for (const Index pair :
       largest(Vector::Map(statistics.data(), statistics.size()), kOptions.screened_pairs)) {
    if (statistics(pair) > kOptions.min_screening_statistic * strictness_)
      scans[parents[pair / width]].insert(pair % width);
  }
}

Terms Proposer::propose(const Terms& terms, const Residuals& residuals, Breadth breadth) {
  const std::set<Product> used = parents_in_use(terms);
  Scans scans = first_scans(terms, breadth);
  if (breadth > Breadth::main_effects) {
    if (shapes_.size() == 0) make_shapes();
    screen(parents_to_screen(used, breadth), residuals, scans);
  }
  const std::vector<std::pair<Product, std::set<Index>>> work(scans.begin(), scans.end());
  std::vector<std::vector<Candidate>> found(work.size());
  parallel_for(Index(work.size()), [&](Index k) {
    found[k] = scan_parent(work[k].first, work[k].second, used, terms, residuals);
  });
  return most_promising(std::move(found), terms);
}

/// The terms, their factors, and each term less one factor.
std::set<Product> Proposer::parents_in_use(const Terms& terms) const {
  std::set<Product> used;
  for (const Term& term : terms) {
    if (term.product.size() < kMostFactors) used.insert(term.product);
    for (std::size_t k = 0; k < term.product.size(); ++k) {
      used.insert({without(term.product, k), {term.product[k]}, {plain_[term.product[k].column]}});
    }
  }
  return used;
}

/// Each new column, and every term again along each factor, for a better knot or a further one.
Proposer::Scans Proposer::first_scans(const Terms& terms, Breadth breadth) const {
  Scans scans;
  for (Index j = first_new_; j < features_.width(); ++j) scans[{}].insert(j);
  if (breadth == Breadth::new_columns) return scans;
  for (const Term& term : terms) {
    for (std::size_t k = 0; k < term.product.size(); ++k)
      scans[without(term.product, k)].insert(term.product[k].column);
  }
  return scans;
}

std::vector<Product> Proposer::parents_to_screen(std::set<Product> parents, Breadth breadth) const {
  if (breadth >= Breadth::all_pairs) {
    for (const Index j : largest(main_gains_, kOptions.max_free_parents))
      parents.insert({plain_[j]});
  }
  if (breadth == Breadth::triples) {
    const std::vector<Index> top = largest(main_gains_, kOptions.max_triple_columns);
    for (std::size_t a = 0; a < top.size(); ++a) {
      for (std::size_t b = 0; b < a; ++b) parents.insert(times({plain_[top[a]]}, plain_[top[b]]));
    }
  }
  parents.erase(Product{});
  return {parents.begin(), parents.end()};
}

/// The costs follow the expected largest statistic among so many useless candidates.
std::vector<Proposer::Candidate> Proposer::scan_parent(const Product& parent,
                                                       const std::set<Index>& wanted,
                                                       const std::set<Product>& used,
                                                       const Terms& terms,
                                                       const Residuals& residuals) {
  const std::vector<Index> columns(wanted.begin(), wanted.end());
  const Scanner scanner(parent, terms, residuals, features_);
  std::vector<std::vector<Proposal>> results(columns.size());
  for_blocks(Index(columns.size()), ceil_div(50000, features_.rows()), [&](Block block) {
    for (Index c = block.begin; c < block.end(); ++c) results[c] = scanner.scan(columns[c]);
  });
  const double column_cost = kOptions.base_cost + 2 * std::log(double(features_.width()));
  const double parent_cost = kOptions.base_cost + 2 * std::log1p(double(used.size()));
  double base = column_cost;
  if (!parent.empty())
    base += used.count(parent) ? parent_cost : double(parent.size()) * column_cost;
  std::vector<Candidate> found;
  for (std::size_t c = 0; c < columns.size(); ++c) {
    if (parent.empty()) main_gains_(columns[c]) = 0;
    for (const Proposal& proposal : results[c]) {
      if (parent.empty())
        main_gains_(columns[c]) = std::max(main_gains_(columns[c]), proposal.gain);
      // Beside the intercept, the two sides of a step are one term.
      if (parent.empty() && proposal.factor.kind == Factor::step_below) continue;
      const double cost = strictness_ * (base + proposal.search), promise = proposal.gain / cost;
      if (!(promise > kOptions.min_gain_over_cost)) continue;
      found.push_back({promise, {times(parent, proposal.factor), cost}});
      if (parent.empty() || promise < 1) continue;
      // A product may pay only together with its parts.
      const double part_cost = strictness_ * column_cost;
      found.push_back({promise / 2, {parent, part_cost}});
      found.push_back({promise / 2, {{proposal.factor}, part_cost}});
    }
  }
  return found;
}

Terms Proposer::most_promising(std::vector<std::vector<Candidate>> found, const Terms& terms) {
  std::vector<Candidate> ranked;
  for (auto& some : found) std::move(some.begin(), some.end(), std::back_inserter(ranked));
  std::stable_sort(ranked.begin(), ranked.end(),
                   [](const auto& a, const auto& b) { return a.promise > b.promise; });
  Terms candidates;
  for (auto& [promise, term] : ranked) {
    if (candidates.size() == kOptions.max_candidates) break;
    if (contains(terms, term.product) || contains(candidates, term.product)) continue;
    candidates.push_back(std::move(term));
  }
  return candidates;
}

}  // namespace tlgee::sieve
