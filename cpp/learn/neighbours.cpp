#include "learn/neighbours.hpp"

#include <cmath>
#include <numeric>

#include "support/packet.hpp"

namespace tlgee {
namespace {

constexpr Index kLeaf = 128;
constexpr Index kStrip = 4 * kLanes<float>;
constexpr float kFar = std::numeric_limits<float>::infinity();

/// A squared distance above a row. Their order as whole numbers is that of the distances.
using Candidate = std::uint64_t;

Candidate candidate(float distance, std::uint32_t row) {
  return Candidate(Eigen::numext::bit_cast<std::uint32_t>(distance)) << 32 | row;
}

float distance_of(Candidate found) {
  return Eigen::numext::bit_cast<float>(std::uint32_t(found >> 32));
}

}  // namespace

/// One query's candidates. They pile up, and are cut back to the nearest now and then.
class NeighbourTree::Search {
 public:
  Search(const float* point, Index count)
      : point(point), count_(count), found_(2 * count + kLeaf + kStrip) {}

  bool reaches(const Node& node) const {
    const auto x = Singles::Map(point, node.low.size());
    return (node.low - x).max(x - node.high).max(0).square().sum() < limit_;
  }

  void scan(const Eigen::MatrixXf& leaf, const std::uint32_t* rows) {
    using Strip = Eigen::Array<float, kStrip, 1>;
    const float limit = limit_;
    Candidate* end = found_.data() + size_;
    for (Index i = 0; i < leaf.rows(); i += kStrip) {
      Strip sums = Strip::Zero();
      for (Index j = 0; j < leaf.cols(); ++j) sums += (Strip::Map(&leaf(i, j)) - point[j]).square();
      const Strip distances = sums;
      for (Index part = 0; part < kStrip; part += kLanes<float>) {
        if (!(distances.segment<kLanes<float>>(part).minCoeff() < limit)) continue;
        for (Index k = part; k < part + kLanes<float>; ++k) {
          *end = candidate(distances(k), rows[i + k]);
          end += distances(k) < limit;
        }
      }
    }
    size_ = end - found_.data();
    if (size_ >= (limit_ == kFar ? count_ : 2 * count_)) keep_nearest();
  }

  const Candidate* keep_nearest() {
    std::nth_element(found_.begin(), found_.begin() + count_ - 1, found_.begin() + size_);
    size_ = count_;
    limit_ = distance_of(found_[count_ - 1]);
    return found_.data();
  }

  const float* const point;

 private:
  Index count_, size_ = 0;
  float limit_ = kFar;  ///< No further point is among the nearest.
  std::vector<Candidate> found_;
};

NeighbourTree::NeighbourTree(RowMajor<float> points)
    : points_(std::move(points)), order_(points_.rows() + kStrip) {
  std::iota(order_.begin(), order_.end(), 0);
  grow({0, points_.rows()});
}

void NeighbourTree::grow(Block rows) {
  poll_interrupt();
  const auto first = order_.begin() + rows.begin, last = first + rows.size;
  Node node{rows, Singles::Constant(points_.cols(), kFar),
            Singles::Constant(points_.cols(), -kFar)};
  for (auto row = first; row != last; ++row) {
    node.low = node.low.min(points_.row(*row).transpose().array());
    node.high = node.high.max(points_.row(*row).transpose().array());
  }
  if (rows.size <= kLeaf) {
    node.leaf.setConstant(kStrip * ceil_div(rows.size, kStrip), points_.cols(), kFar);
    for (Index i = 0; i < rows.size; ++i) node.leaf.row(i) = points_.row(first[i]);
    nodes_.push_back(std::move(node));
    return;
  }
  (node.high - node.low).maxCoeff(&node.column);
  const Index half = kLeaf * (ceil_div(rows.size, kLeaf) / 2), column = node.column;
  std::nth_element(first, first + half, last, [&](std::uint32_t a, std::uint32_t b) {
    return std::pair(points_(a, column), a) < std::pair(points_(b, column), b);
  });
  node.cut = points_(first[half], column);
  const std::size_t place = nodes_.size();
  nodes_.push_back(std::move(node));
  grow({rows.begin, half});
  nodes_[place].right = Index(nodes_.size());
  grow({rows.begin + half, rows.size - half});
}

/// Each search takes its nearer side first. They go together, so that leaves stay in the cache.
void NeighbourTree::visit(Index place, std::vector<Search*> searches) const {
  const Node& node = nodes_[place];
  const auto out_of_reach = [&](const Search* search) { return !search->reaches(node); };
  searches.erase(std::remove_if(searches.begin(), searches.end(), out_of_reach), searches.end());
  if (searches.empty()) return;
  if (node.right == 0) {
    for (Search* search : searches) search->scan(node.leaf, &order_[node.rows.begin]);
    return;
  }
  if (node.rows.size > 16 * kLeaf) poll_interrupt();
  const auto middle = std::partition(searches.begin(), searches.end(), [&](const Search* search) {
    return search->point[node.column] < node.cut;
  });
  if (middle != searches.begin()) visit(place + 1, {searches.begin(), middle});
  visit(node.right, searches);
  if (middle != searches.end()) visit(place + 1, {middle, searches.end()});
}

std::pair<RowMajor<double>, RowMajor<std::int64_t>> NeighbourTree::query(
    Eigen::Ref<const RowMajor<float>> queries, Index count) const {
  RowMajor<double> distances(queries.rows(), count);
  RowMajor<std::int64_t> rows(queries.rows(), count);
  for_blocks(queries.rows(), 64, [&](Block block) {
    std::vector<Search> searches;
    std::vector<Search*> all;
    for (Index i = block.begin; i < block.end(); ++i)
      searches.emplace_back(queries.row(i).data(), count);
    for (Search& search : searches) all.push_back(&search);
    visit(0, all);
    for (Index i = block.begin; i < block.end(); ++i) {
      const Candidate* found = searches[i - block.begin].keep_nearest();
      for (Index k = 0; k < count; ++k) {
        distances(i, k) = std::sqrt(double(distance_of(found[k])));
        rows(i, k) = std::uint32_t(found[k]);
      }
    }
  });
  return {std::move(distances), std::move(rows)};
}

}  // namespace tlgee
