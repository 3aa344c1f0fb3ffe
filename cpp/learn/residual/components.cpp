#include "learn/residual/components.hpp"

#include <cmath>
#include <numeric>
#include <set>

#include "learn/residual/cell_search.hpp"

namespace tlgee {
namespace {

constexpr Index kImportanceResolution = 8;
constexpr Index kExactResolution = 1 << 20;
constexpr Index kMaxDiscreteBins = 32;  // a feature with so few bins has one value in each

struct FeatureSummary {
  double collision_probability;  ///< That two rows have the same level, or the same value.
  double importance;             ///< The root of the between-interval sum of squares of a fit.
};

FeatureSummary summarize_feature(const SmootherInput& input, Index feature, VectorView fit) {
  const Index row_count = fit.size();
  const auto sum_by_code = [&](Index resolution) {
    const Cut cut{feature, resolution};
    const Indices codes = encode_cut(input.grid_input, cut, row_count);
    Eigen::Array3Xd sums = Eigen::Array3Xd::Zero(3, codes.maxCoeff() + 1);
    for (Index i = 0; i < row_count; ++i) {
      const double term = input.weights(i) * fit(i);
      sums.col(codes(i)) += Eigen::Array3d(input.weights(i), term, term * term);
    }
    return sums;
  };
  const Eigen::Array3Xd coarse = sum_by_code(kImportanceResolution);
  const double between = ((coarse.row(1).square() - coarse.row(2)) / (coarse.row(0) + 1)).sum();
  const Eigen::ArrayXd counts = sum_by_code(row_count).row(0);
  return {(counts / counts.sum()).square().sum(), std::sqrt(std::max(between, 0.0))};
}

/// Doubles the resolution of random features until a cell is expected to have `target_size` rows.
Grid draw_grid(const BinnedFeatures& features, const std::vector<FeatureSummary>& summaries,
               const std::vector<double>& cumulative_importance, double row_count,
               double target_size, Index max_draws, Random random) {
  Grid grid;
  double cell_size = row_count;
  for (Index draw = 0; draw < max_draws && cell_size > std::sqrt(2.0) * target_size; ++draw) {
    const double position = random.uniform(2 * draw) * cumulative_importance.back();
    const Index feature =
        std::lower_bound(cumulative_importance.begin(), cumulative_importance.end(), position) -
        cumulative_importance.begin();
    const auto cut = std::find_if(grid.begin(), grid.end(),
                                  [&](const Cut& other) { return other.feature == feature; });
    const bool is_whole = features.is_category(feature) || features[feature].encoding.bins == 2;
    if (is_whole && cut != grid.end()) continue;
    const Index resolution = cut == grid.end() ? 1 : cut->resolution;
    const double collision = summaries[feature].collision_probability;
    const double factor = is_whole ? collision
                                   : std::max(collision, 0.5 / double(resolution)) /
                                         std::max(collision, 1 / double(resolution));
    if (!grid.empty() && 3 * cell_size * factor < target_size) continue;
    cell_size *= factor;
    if (cut != grid.end()) {
      cut->resolution *= 2;
    } else {
      grid.push_back({feature, 2, is_whole ? 0 : float(random.uniform(2 * draw + 1))});
    }
  }
  return grid;
}

/// Sets the shrinkage from the moment estimate of the variance of the cells' effects.
Smoother fit_shrinkage(std::vector<Grid> grids, const SmootherInput& input, VectorView residuals,
                       const ComponentOptions& options) {
  Smoother smoother{std::move(grids), options.forest_shrinkage};
  const Matrix smoothed = apply_smoother(smoother, input, residuals, residuals.size());
  const Vector weights = input.weights;
  const Vector weighted = weights.cwiseProduct(residuals);
  const double effect_variance = weighted.dot(smoothed.col(0)) / (weights.dot(smoothed.col(1)) + 1);
  const double variance = weighted.dot(Vector(residuals)) / weights.sum();
  const double fraction = std::clamp(effect_variance / (variance + 1e-300),
                                     options.min_variance_fraction, options.max_variance_fraction);
  smoother.shrinkage = (1 - fraction) / fraction;
  return smoother;
}

std::vector<Grid> make_shifted_grids(const BinnedFeatures& features, const Partition& partition,
                                     Index copy_count, Random random) {
  const auto is_exact = [&](const std::pair<Index, Index>& cut) {
    const Index bins = features[cut.first].encoding.bins;
    return features.is_category(cut.first) || (cut.second == bins && bins <= kMaxDiscreteBins);
  };
  if (std::all_of(partition.begin(), partition.end(), is_exact)) copy_count = 1;
  std::vector<Grid> grids(copy_count);
  for (const auto& cut : partition) {
    // The offsets of one feature are evenly spaced, from a random start.
    const double start = random.uniform(cut.first);
    for (Index copy = 0; copy < copy_count; ++copy) {
      const double offset = std::fmod(start + double(copy) / double(copy_count), 1);
      grids[copy].push_back({cut.first, cut.second, is_exact(cut) ? 0 : float(offset)});
    }
  }
  return grids;
}

/// Keeps the first of the `rows` with equal covariates, unless most rows have equal ones. Copies of
/// a record agree in every partition, so the search would return the finest one.
void remove_duplicates(const GridInput& input, std::vector<Index>& rows) {
  Indices labels = Indices::Zero(Index(rows.size()));
  const Index row_count = rows.empty() ? 0 : rows.back() + 1;
  Index distinct_count = 1;
  for (Index j = 0; j < input.features.width() && distinct_count < labels.size(); ++j) {
    labels =
        joint_labels(labels, Indices(encode_cut(input, {j, kExactResolution}, row_count)(rows)));
    distinct_count = labels.maxCoeff() + 1;
  }
  if (2 * distinct_count <= labels.size()) return;
  Index kept_count = 0;
  for (Index k = 0; k < labels.size(); ++k) {
    if (labels(k) == kept_count) rows[kept_count++] = rows[k];
  }
  rows.resize(kept_count);
}

/// A random sample of the training rows in random order, with the rows of a cluster adjacent.
Indices sample_search_rows(const SmootherInput& input, Index max_rows, Random random) {
  std::vector<Index> rows;
  const double probability = double(max_rows) / double((input.weights.array() > 0).count());
  const Random selection = random.child(0);
  for (Index i = 0; i < input.weights.size(); ++i) {
    if (input.weights(i) > 0 && selection.uniform(i) < probability) rows.push_back(i);
  }
  remove_duplicates(input.grid_input, rows);
  const auto get_key = [&](Index i) {
    return std::pair(random.bits(input.clusters.size() > 0 ? input.clusters(i) : i), i);
  };
  std::sort(rows.begin(), rows.end(), [&](Index a, Index b) { return get_key(a) < get_key(b); });
  return Eigen::Map<const Eigen::Vector<Index, Eigen::Dynamic>>(rows.data(), Index(rows.size()))
      .cast<std::int64_t>();
}

bool has_level_effects(const BinnedFeatures& features, Index feature,
                       const ComponentOptions& options) {
  return features.is_category(feature) &&
         Index(features[feature].encoding.level_bins.size()) > options.min_category_levels;
}

}  // namespace

Smoother draw_forest(const SmootherInput& input, VectorView fit, Random random,
                     const ComponentOptions& options) {
  const BinnedFeatures& features = input.grid_input.features;
  std::vector<FeatureSummary> summaries(features.width());
  for_blocks(features.width(), ceil_div(32768, fit.size()), [&](Block block) {
    for (Index j = block.begin; j < block.end(); ++j)
      summaries[j] = summarize_feature(input, j, fit);
  });
  std::vector<double> importance;
  for (const FeatureSummary& summary : summaries) importance.push_back(summary.importance);
  // A third of the draws ignore the importance.
  const double total = std::accumulate(importance.begin(), importance.end(), 0.0);
  for (double& value : importance) value += (total > 0 ? total : 1) / double(2 * features.width());
  std::partial_sum(importance.begin(), importance.end(), importance.begin());

  const double row_count = Vector(input.weights).sum();
  Smoother forest{{}, options.forest_shrinkage};
  for (Index k = 0; k < options.forest_size; ++k) {
    const double size =
        std::pow(options.max_forest_cell_size, double(k) / double(options.forest_size - 1));
    forest.grids.push_back(draw_grid(features, summaries, importance, row_count, size,
                                     options.max_forest_draws, random.child(k)));
  }
  return forest;
}

std::vector<Smoother> list_level_effects(const SmootherInput& input, VectorView residuals,
                                         const ComponentOptions& options) {
  std::vector<Smoother> smoothers;
  for (Index j = 0; j < input.grid_input.features.width(); ++j) {
    if (has_level_effects(input.grid_input.features, j, options))
      smoothers.push_back(fit_shrinkage({Grid{Cut{j}}}, input, residuals, options));
  }
  return smoothers;
}

std::vector<Smoother> search_grid_effects(const SmootherInput& input, VectorView residuals,
                                          Random random, const ComponentOptions& options) {
  const BinnedFeatures& features = input.grid_input.features;
  const Indices rows = sample_search_rows(input, options.max_search_rows, random.child(0));
  CellSearch search(input.grid_input, rows,
                    input.clusters.size() > 0 ? Indices(input.clusters(rows)) : Indices());
  std::vector<Smoother> smoothers;
  std::set<Partition> seen;
  Vector remaining = residuals;
  for (Index stage = 0; stage < options.max_search_stages; ++stage) {
    const Vector weights = input.weights(rows);
    const Vector values = remaining(rows);
    const double mean = weights.dot(values) / weights.sum();
    search.set_residuals(Vector(weights.array() * (values.array() - mean)));
    std::vector<Partition> partitions = search.find_best(options.grids_per_stage);
    if (partitions.empty()) break;
    const bool is_last = search.compute_z(partitions[0]) < options.min_z_to_continue;
    partitions.push_back(search.refine(partitions[0]));
    for (const Partition& partition : partitions) {
      const Smoother smoother =
          fit_shrinkage(make_shifted_grids(features, partition, options.shifted_copies,
                                           random.child(seen.size() + 1)),
                        input, residuals, options);
      if (!is_last && &partition == &partitions[0])
        remaining -= apply_smoother(smoother, input, residuals, residuals.size()).col(0);
      const bool is_level_effect =
          partition.size() == 1 && has_level_effects(features, partition[0].first, options);
      if (seen.insert(partition).second && !is_level_effect) smoothers.push_back(smoother);
    }
    if (is_last) break;
  }
  return smoothers;
}

}  // namespace tlgee
