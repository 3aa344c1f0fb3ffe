#include "learn/residual/smoother.hpp"

#include <numeric>

#include "support/parallel.hpp"

namespace tlgee {
namespace {

constexpr Index kMaxGridBlocks = 4;  // each block holds a partial sum over all rows

/// A weighted sum of values, and the sum of the weights.
using CellSum = Eigen::Array2d;
using CellSums = Eigen::Array2Xd;

/// The first `row_count` rows, ordered by cluster. Empty without clusters.
std::vector<Index> order_by_cluster(IndicesView clusters, Index row_count) {
  if (clusters.size() == 0) return {};
  std::vector<Index> starts(clusters.maxCoeff() + 2);
  for (Index i = 0; i < row_count; ++i) ++starts[clusters(i) + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<Index> order(row_count);
  for (Index i = 0; i < row_count; ++i) order[starts[clusters(i)]++] = i;
  return order;
}

/// Calls visit(i, sum) for each labelled row, with the sum of `terms` over the other units in its
/// cell. `terms` may cover only the first rows.
template <class Visit>
void visit_leave_out_sums(const Cells& cells, const CellSums& terms, IndicesView clusters,
                          const std::vector<Index>& order, Visit&& visit) {
  const Indices& labels = cells.labels;
  CellSums totals = CellSums::Zero(2, cells.count);
  for (Index i = 0; i < terms.cols(); ++i) totals.col(labels(i)) += terms.col(i);
  if (order.empty()) {
    for (Index i = 0; i < terms.cols(); ++i) visit(i, totals.col(labels(i)) - terms.col(i));
    for (Index i = terms.cols(); i < labels.size(); ++i) visit(i, totals.col(labels(i)));
    return;
  }
  CellSums cluster_totals = CellSums::Zero(2, cells.count);
  for (auto begin = order.begin(); begin != order.end();) {
    const auto end =
        std::find_if(begin, order.end(), [&](Index i) { return clusters(i) != clusters(*begin); });
    for (auto row = begin; row != end; ++row) {
      if (*row < terms.cols()) cluster_totals.col(labels(*row)) += terms.col(*row);
    }
    for (auto row = begin; row != end; ++row)
      visit(*row, totals.col(labels(*row)) - cluster_totals.col(labels(*row)));
    for (auto row = begin; row != end; ++row) cluster_totals.col(labels(*row)).setZero();
    begin = end;
  }
}

/// The mean over the grids of what add_grid(cells, sum) adds to a sum that starts at zero.
template <class AddGrid>
CellSums average_over_grids(const Smoother& smoother, const GridInput& input, Index row_count,
                            AddGrid&& add_grid) {
  const auto grid_count = Index(smoother.grids.size());
  const CellSums total =
      sum_blocks(grid_count, ceil_div(grid_count, kMaxGridBlocks), [&](Block block) {
        CellSums sum = CellSums::Zero(2, row_count);
        for (Index k = block.begin; k < block.end(); ++k)
          add_grid(assign_cells(input, smoother.grids[k], row_count), sum);
        return sum;
      });
  return total / double(grid_count);
}

CellSums stack_terms(VectorView values, VectorView weights) {
  CellSums terms(2, weights.size());
  terms.row(0) = values.cwiseProduct(weights);
  terms.row(1) = weights;
  return terms;
}

}  // namespace

Matrix apply_smoother(const Smoother& smoother, const SmootherInput& input, VectorView values,
                      Index row_count) {
  const CellSums terms = stack_terms(values, input.weights);
  const std::vector<Index> order = order_by_cluster(input.clusters, row_count);
  const auto add_grid = [&](const Cells& cells, CellSums& out) {
    visit_leave_out_sums(cells, terms, input.clusters, order, [&](Index i, const CellSum& sum) {
      out.col(i) += sum / (sum(1) + smoother.shrinkage);
    });
  };
  return average_over_grids(smoother, input.grid_input, row_count, add_grid).transpose();
}

Vector apply_smoother_transpose(const Smoother& smoother, const SmootherInput& input,
                                VectorView coefficients) {
  const Index row_count = coefficients.size();
  const CellSums weights = stack_terms(input.weights, input.weights);
  const std::vector<Index> order = order_by_cluster(input.clusters, row_count);
  const auto add_grid = [&](const Cells& cells, CellSums& out) {
    CellSums scaled(2, row_count);
    visit_leave_out_sums(cells, weights, input.clusters, order, [&](Index i, const CellSum& sum) {
      scaled.col(i).setConstant(coefficients(i) / (sum(1) + smoother.shrinkage));
    });
    visit_leave_out_sums(cells, scaled, input.clusters, order,
                         [&](Index i, const CellSum& sum) { out.col(i) += sum; });
  };
  const CellSums sums = average_over_grids(smoother, input.grid_input, row_count, add_grid);
  return sums.row(0).head(weights.cols()).matrix().transpose().cwiseProduct(input.weights);
}

}  // namespace tlgee
