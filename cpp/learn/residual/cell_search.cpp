#include "learn/residual/cell_search.hpp"

#include <cmath>
#include <cstring>
#include <numeric>

#include "support/parallel.hpp"

namespace tlgee {
namespace {

constexpr Index kTileRows = 1024;
constexpr std::uint32_t kScramble = 0x9E3779B1;

struct alignas(8) Cell {
  float sum, count;
};

std::vector<Index> list_resolutions(const Encoding& encoding, Index rows) {
  if (encoding.kind == Encoding::category) return {Index(encoding.level_bins.size()) + 1};
  std::vector<Index> candidates;
  for (Index bins = 3; 1.4 * double(bins) < double(encoding.bins); bins *= 2)
    candidates.push_back(bins);
  candidates.push_back(encoding.bins);
  // Each of so many bins may hold several values.
  for (Index bins = 4 * encoding.bins; encoding.bins > 32 && bins < rows; bins *= 4)
    candidates.push_back(bins);
  return candidates;
}

Partition set_cut(Partition cuts, std::pair<Index, Index> cut) {
  const auto position = std::lower_bound(cuts.begin(), cuts.end(), std::pair(cut.first, Index(0)));
  if (position != cuts.end() && position->first == cut.first) {
    *position = cut;
  } else {
    cuts.insert(position, cut);
  }
  return cuts;
}

Partition remove_cut(Partition cuts, std::size_t position) {
  cuts.erase(cuts.begin() + Index(position));
  return cuts;
}

}  // namespace

CellSearch::CellSearch(const GridInput& input, Indices rows, Indices groups,
                       CellSearchOptions options)
    : features_(input.features),
      covariates_(input.covariates.data(), input.covariates.rows(), input.covariates.cols()),
      rows_(std::move(rows)),
      options_(options) {
  for (Index k = 0; k < rows_.size(); ++k) {
    if (k == 0 || groups.size() == 0 || groups(k) != groups(k - 1)) starts_.push_back(k);
  }
  starts_.push_back(rows_.size());
  for (Index g = 1, last = Index(starts_.size()) - 1; g <= last; ++g) {
    const Index size = starts_[g] - starts_[tiles_.back()];
    if (size >= kTileRows || g == last) tiles_.push_back(g);
    longest_tile_ = std::max(longest_tile_, size);
  }
  for (Index j = 0; j < features_.width(); ++j)
    resolutions_.push_back(list_resolutions(features_[j].encoding, 2 * rows_.size()));
}

void CellSearch::set_residuals(VectorView residuals) {
  residuals_ = residuals.cast<float>();
  results_.clear();
}

CellSearch::Result CellSearch::evaluate(const Partition& cuts) const {
  const Index count = rows_.size();
  // Cells are numbered outright if they are few, and otherwise hashed, with rare collisions.
  int bits = 3;
  while ((Index(1) << bits) < 8 * count) ++bits;
  double cells = 1;
  for (const auto& cut : cuts) cells *= double(cut.second);
  const bool hashed = cells > double(Index(1) << bits);
  const std::size_t slots = hashed ? std::size_t(1) << bits : std::size_t(cells);
  const std::unique_ptr<Cell[]> table(new Cell[slots]);
  std::memset(table.get(), 0, slots * sizeof(Cell));  // a vector would clear them one by one

  std::vector<const std::uint32_t*> codes;
  for (const auto& cut : cuts) codes.push_back(codes_.at(cut).data());
  Codes keys(longest_tile_);
  std::vector<Cell> earlier(longest_tile_);
  Singles gains(longest_tile_);
  double total = 0, squares = 0, matched_fraction = 0;
  for (std::size_t tile = 0; tile + 1 < tiles_.size(); ++tile) {
    const Index *first = &starts_[tiles_[tile]], groups = tiles_[tile + 1] - tiles_[tile];
    const Index begin = *first, size = first[groups] - begin;
    std::copy_n(codes[0] + begin, size, keys.data());
    for (std::size_t j = 1; j < cuts.size(); ++j) {
      const auto bins = std::uint32_t(cuts[j].second);
      for (Index k = 0; k < size; ++k) keys[k] = keys[k] * bins + codes[j][begin + k];
    }
    for (Index k = 0; hashed && k < size; ++k) keys[k] = (keys[k] * kScramble) >> (32 - bits);

    const float* residuals = residuals_.data() + begin;
    const auto read = [&](Index k) { earlier[k] = table[keys[k]]; };
    const auto add = [&](Index k) { table[keys[k]].sum += residuals[k], ++table[keys[k]].count; };
    for (Index k = 0; groups == size && k < size; ++k) read(k), add(k);
    for (Index g = 0; groups < size && g < groups; ++g) {
      for (Index k = first[g] - begin; k < first[g + 1] - begin; ++k) read(k);
      for (Index k = first[g] - begin; k < first[g + 1] - begin; ++k) add(k);
    }
    int matched_count = 0;
    for (Index k = 0; k < size; ++k) {
      gains(k) = residuals[k] * earlier[k].sum / (earlier[k].count + options_.shrinkage);
      matched_count += earlier[k].count > 0;
    }
    for (Index g = 0; groups < size && g < groups; ++g)
      gains(g) = gains.segment(first[g] - begin, first[g + 1] - first[g]).sum();
    total += gains.head(groups).sum(), squares += gains.head(groups).square().sum();
    matched_fraction += matched_count;
  }
  matched_fraction /= double(count);
  return {matched_fraction < options_.min_matched_fraction ? -kInfinity
                                                           : total / std::sqrt(squares + 1e-30),
          matched_fraction};
}

void CellSearch::evaluate_all(const std::vector<Partition>& candidates) {
  std::vector<std::pair<const Partition, Result>*> pending;
  std::vector<std::pair<const std::pair<Index, Index>, Codes>*> uncoded;
  for (const Partition& cuts : candidates) {
    const auto [entry, is_new] = results_.try_emplace(cuts);
    if (is_new) pending.push_back(&*entry);
    for (const auto& cut : cuts) {
      if (const auto [codes, is_missing] = codes_.try_emplace(cut); is_missing)
        uncoded.push_back(&*codes);
    }
  }
  const Index grain = ceil_div(16384, rows_.size());
  for_blocks(Index(uncoded.size()), grain, [&](Block block) {
    for (Index k = block.begin; k < block.end(); ++k) {
      const auto [column, resolution] = uncoded[k]->first;
      const Indices codes =
          encode_cut({features_, covariates_}, {column, resolution}, rows_.maxCoeff() + 1)(rows_);
      uncoded[k]->second.assign(codes.begin(), codes.end());
    }
  });
  for_blocks(Index(pending.size()), grain, [&](Block block) {
    for (Index k = block.begin; k < block.end(); ++k)
      pending[k]->second = evaluate(pending[k]->first);
  });
}

double CellSearch::compute_z(const Partition& cuts) {
  evaluate_all({cuts});
  return results_.at(cuts).z;
}

/// By the best statistic that each has had a part in.
std::vector<Index> CellSearch::rank_columns(std::size_t count) const {
  std::vector<double> best(resolutions_.size(), -kInfinity);
  for (const auto& [cuts, result] : results_) {
    for (const auto& cut : cuts) best[cut.first] = std::max(best[cut.first], result.z);
  }
  std::vector<Index> columns(best.size());
  std::iota(columns.begin(), columns.end(), 0);
  std::stable_sort(columns.begin(), columns.end(),
                   [&](Index a, Index b) { return best[a] > best[b]; });
  columns.resize(std::min(count, columns.size()));
  return columns;
}

/// The same, among the columns that have a few values, but more than two.
std::vector<Index> CellSearch::rank_discrete_columns(std::size_t count) const {
  std::vector<Index> discrete;
  for (const Index column : rank_columns(resolutions_.size())) {
    const Index values = resolutions_[column].back();
    if (values > 2 && values <= options_.max_discrete_values && discrete.size() < count)
      discrete.push_back(column);
  }
  return discrete;
}

std::pair<Index, Index> CellSearch::find_nearest_cut(Index column, double bins) const {
  const auto distance = [&](Index each) { return std::abs(std::log(double(each) / bins)); };
  const std::vector<Index>& candidates = resolutions_[column];
  // A column of few values, such as the day of the month, is worth keeping whole.
  if (double(candidates.back()) <= 2.2 * bins) return {column, candidates.back()};
  return {column, *std::min_element(candidates.begin(), candidates.end(),
                                    [&](Index a, Index b) { return distance(a) < distance(b); })};
}

/// With one cut moved to the next resolution, dropped, or added.
std::vector<Partition> CellSearch::list_neighbours(const Partition& cuts,
                                                   const std::vector<Index>& columns,
                                                   bool only_finer) const {
  std::vector<Partition> candidates;
  for (std::size_t k = 0; k < cuts.size(); ++k) {
    const std::vector<Index>& resolutions = resolutions_[cuts[k].first];
    const auto position = std::find(resolutions.begin(), resolutions.end(), cuts[k].second);
    if (position + 1 != resolutions.end())
      candidates.push_back(set_cut(cuts, {cuts[k].first, position[1]}));
    if (only_finer) continue;
    if (position != resolutions.begin())
      candidates.push_back(set_cut(cuts, {cuts[k].first, position[-1]}));
    if (cuts.size() > 1) candidates.push_back(remove_cut(cuts, k));
  }
  for (const Index column : columns) {
    for (const double bins : {3, 12}) {
      const auto cut =
          only_finer ? std::pair(column, resolutions_[column][0]) : find_nearest_cut(column, bins);
      const Partition more = set_cut(cuts, cut);
      if (more.size() > cuts.size() && more.size() <= options_.max_cuts) candidates.push_back(more);
    }
  }
  return candidates;
}

/// Every choice of `order` of the columns, each cut into about so many bins.
void CellSearch::screen(std::size_t order, const std::vector<Index>& columns, double bins) {
  std::vector<Partition> candidates{{}};
  for (const Index column : columns) {
    const auto cut = find_nearest_cut(column, bins);
    for (std::size_t k = 0, count = candidates.size(); k < count; ++k) {
      if (candidates[k].size() < order) candidates.push_back(set_cut(candidates[k], cut));
    }
  }
  const auto incomplete = [&](const Partition& cuts) { return cuts.size() < order; };
  candidates.erase(std::remove_if(candidates.begin(), candidates.end(), incomplete),
                   candidates.end());
  evaluate_all(candidates);
}

double CellSearch::get_penalized_z(const Partition& cuts) const {
  return results_.at(cuts).z - options_.cut_penalty * double(cuts.size());
}

std::vector<Partition> CellSearch::rank_partitions(std::size_t count) const {
  std::vector<std::pair<double, const Partition*>> ranked;
  for (const auto& [cuts, result] : results_)
    ranked.emplace_back(result.z - options_.cut_penalty * double(cuts.size()), &cuts);
  std::stable_sort(ranked.begin(), ranked.end(),
                   [](const auto& a, const auto& b) { return a.first > b.first; });
  std::vector<Partition> best;
  for (std::size_t k = 0; k < std::min(count, ranked.size()); ++k)
    best.push_back(*ranked[k].second);
  return best;
}

/// Moves to the best neighbour for as long as that is better.
void CellSearch::climb(Partition cuts) {
  const std::vector<Index> columns = rank_columns(options_.paired_features);
  const auto worse = [&](const Partition& a, const Partition& b) {
    return get_penalized_z(a) < get_penalized_z(b);
  };
  while (results_.at(cuts).z > options_.min_z_to_climb) {
    std::vector<Partition> near = list_neighbours(cuts, columns, false);
    for (std::size_t k = 0; k < cuts.size() && results_.at(cuts).z > options_.min_z_to_widen; ++k) {
      for (const Index column : columns)
        near.push_back(set_cut(remove_cut(cuts, k), find_nearest_cut(column, 12)));
    }
    evaluate_all(near);
    const auto next = std::max_element(near.begin(), near.end(), worse);
    if (next == near.end() || !worse(cuts, *next)) return;
    cuts = *next;
  }
}

std::vector<Partition> CellSearch::find_best(std::size_t count) {
  const double rows = double(rows_.size());
  const auto width = std::size_t(features_.width());
  if (width == 0) return {};
  screen(1, rank_columns(width), std::sqrt(rows / 8));
  screen(1, rank_columns(width), rows / 4);
  screen(2, rank_columns(options_.paired_features), std::sqrt(rows / 8));
  screen(3, rank_columns(options_.tripled_features), std::cbrt(rows / 3));
  // A year, a month and a day make up a date, though no two of them need show it.
  screen(3, rank_discrete_columns(options_.tripled_features), double(options_.max_discrete_values));
  const bool is_promising = results_.at(rank_partitions(1)[0]).z > options_.min_z_to_widen;
  if (is_promising) screen(3, rank_columns(options_.paired_features), std::cbrt(rows / 3));
  for (const Partition& start :
       rank_partitions(is_promising ? 2 * options_.climb_count : options_.climb_count))
    climb(start);
  return rank_partitions(count);
}

Partition CellSearch::refine(Partition cuts) {
  evaluate_all({cuts});
  const std::vector<Index> columns = rank_columns(options_.paired_features);
  for (int step = 0; step < options_.max_refinements; ++step) {
    const std::vector<Partition> finer = list_neighbours(cuts, columns, true);
    evaluate_all(finer);
    const double matched_fraction = results_.at(cuts).matched_fraction;
    const Partition* chosen = nullptr;
    for (const Partition& each : finer) {
      const Result result = results_.at(each);
      // A cut that the others imply parts no rows.
      if (result.matched_fraction < options_.min_refined_matched_fraction ||
          result.matched_fraction > 0.98 * matched_fraction)
        continue;
      if (!chosen || result.z > results_.at(*chosen).z) chosen = &each;
    }
    if (!chosen) break;
    cuts = *chosen;
  }
  return cuts;
}

}  // namespace tlgee
