// Exact nearest neighbours by a k-d tree with long leaves. A leaf is scanned in whole registers,
// so with many covariates, where a tree prunes nothing, it is still a quick search of all rows.
#pragma once

#include <vector>

#include "support/parallel.hpp"

namespace tlgee {

class NeighbourTree {
 public:
  explicit NeighbourTree(RowMajor<float> points);

  const RowMajor<float>& points() const { return points_; }

  /// For each query, the distances to `count` nearest points, and their rows. The furthest is last.
  /// Ties are broken in a fixed way that depends on the order of the points.
  std::pair<RowMajor<double>, RowMajor<std::int64_t>> query(
      Eigen::Ref<const RowMajor<float>> queries, Index count) const;

 private:
  struct Node {
    Block rows;         ///< Of `order_`.
    Singles low, high;  ///< Its bounding box.
    Index column = 0;   ///< In which its children part, at `cut`.
    float cut = 0;
    Index right = 0;            ///< The left child is the next node.
    Eigen::MatrixXf leaf = {};  ///< A leaf's points, padded to whole strips with infinities.
  };
  class Search;

  void grow(Block rows);
  void visit(Index place, std::vector<Search*> searches) const;

  RowMajor<float> points_;
  std::vector<std::uint32_t> order_;
  std::vector<Node> nodes_;
};

}  // namespace tlgee
