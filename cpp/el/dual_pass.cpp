#include "el/dual_pass.hpp"

#include <cmath>

#include "support/log_sum.hpp"
#include "support/packet.hpp"
#include "support/parallel.hpp"
#include "support/products.hpp"

namespace tlgee {
namespace {

constexpr int kWide = kLanes<double>;
constexpr Index kStrip = 4 * kWide;  // rows that stay in registers
constexpr Index kLongestTile = 256;
constexpr Index kPadding = 16;  // keeps a buffer's columns from sharing cache sets
constexpr Index kCacheLine = 8;
constexpr Index kCachedScores = 1 << 17;
using Strip = Eigen::Array<double, kStrip, 1>;
using TileLine = Eigen::Array<double, kLongestTile, 1>;

Eigen::Map<Strip> strip(double* at) { return Strip::Map(at); }
Eigen::Map<const Strip> strip(const double* at) { return Strip::Map(at); }

/// Turns `Count` entries of each of `rows` rows into columns, a square at a time. It reads kWide
/// entries a row; the compiler drops the shuffles that the others would need. Meanwhile it asks for
/// as much memory from `ahead` on.
template <int Count = kWide>
EIGEN_ALWAYS_INLINE void transpose(const double* from, Index stride, Index rows, Index count,
                                   double* to, Index step, const double* ahead) {
  if constexpr (Count > 1) {
    if (count < Count) return transpose<Count - 1>(from, stride, rows, count, to, step, ahead);
  }
  for (Index i = 0; i < rows; i += kWide) {
    simd::PacketBlock<Packet<double>, kWide> square;
    for (int k = 0; k < kWide; ++k) {
      square.packet[k] = simd::ploadu<Packet<double>>(from + (i + k) * stride);
    }
    for (Index k = 0; ahead && k < Count * kWide; k += kCacheLine)
      simd::prefetch(ahead + i * Count + k);
    simd::ptranspose(square);
    for (int k = 0; k < Count; ++k) simd::pstoreu(to + k * step + i, square.packet[k]);
  }
}

/// As many rows of the scores as fit the first cache, by columns. A short last tile ends in zeros.
/// Loops take it by value, or each vector store would make them read its fields again.
struct Tile {
  const double* data;
  Index length, width, step;
  const double* next;  ///< The following tile, if the scores lie by columns.

  Eigen::Map<const Strip> at(Index row, Index column) const {
    return strip(data + column * step + row);
  }
};

Index tile_length(Index width) { return kLongestTile / (width <= 8 ? 1 : width <= 16 ? 2 : 4); }

Tile load_tile(const StridedView& scores, Block rows, Matrix& buffer) {
  const Index width = scores.cols(), length = tile_length(width);
  const Index stride = scores.innerStride(), step = scores.outerStride();
  const double* first = scores.data() + rows.begin * stride;
  const bool fetches = scores.size() > kCachedScores && rows.end() + length < scores.rows();
  const double* next = fetches ? first + length * stride : nullptr;
  if (stride == 1 && rows.size == length) return {first, length, width, step, next};
  Index done = 0;
  if (stride > 1 && step == 1) {
    // A read past the end of a row lands in later rows, so the array's last rows go one by one.
    done = std::clamp<Index>(scores.rows() - kWide - rows.begin, 0, rows.size) / kWide * kWide;
    for (Index j = 0; j < width; j += kWide) {
      transpose(first + j, stride, done, width - j, &buffer(0, j), buffer.rows(),
                next ? next + j * length : nullptr);
    }
  }
  if (done < length) {
    const Index left = rows.size - done;
    buffer.middleRows(done, left) = scores.middleRows(rows.begin + done, left);
    buffer.middleRows(rows.size, length - rows.size).setZero();
  }
  return {buffer.data(), length, width, buffer.rows(), nullptr};
}

/// The pass over one block of rows. `Scalar` is the precision of the curvature.
template <class Scalar>
class BlockPass {
 public:
  BlockPass(const StridedView& scores, const Vector& multiplier, bool with_curvature)
      : scores_(scores),
        multiplier_(multiplier),
        floor_(1 / double(scores.rows())),
        gradient_(Matrix::Zero(kWide, scores.cols())) {
    if (!with_curvature) return;
    pass_.curvature.setZero(scores.cols(), scores.cols());
    scaled_.resize((scores.cols() <= 16 ? 512 : 1024) + kPadding, scores.cols());
  }

  DualPass run(Block block, Vector& weights) {
    const bool at_zero = (multiplier_.array() == 0).all();
    const Index length = tile_length(scores_.cols());
    Matrix buffer(length + kCacheLine, scores_.cols());
    for_tiles(block, length, [&](Block rows) {
      const Tile tile = load_tile(scores_, rows, buffer);
      if (!at_zero) weigh(tile);
      weights.segment(rows.begin, rows.size) = floor_ * root_.head(rows.size);
      add_gradient(tile);
      if (scaled_.size() > 0) add_curvature(tile, rows.end() == block.end());
    });
    pass_.value += logs_.total();
    pass_.gradient = gradient_.colwise().sum();
    return std::move(pass_);
  }

 private:
  void weigh(const Tile tile) {
    const Index length = tile.length;
    const double* multiplier = multiplier_.data();
    TileLine z;
    Strip least = Strip::Constant(kInfinity), most = -least;
    for (Index i = 0; i < length; i += kStrip) {
      Strip sum = multiplier[0] * tile.at(i, 0);
      for (Index j = 1; j < tile.width; ++j) sum += multiplier[j] * tile.at(i, j);
      least = least.min(sum);
      most = most.max(sum);
      strip(&z(i)) = 1 + sum;
      strip(&slope_(i)) = strip(&root_(i)) = (1 + sum).inverse();
    }
    const double low = least.minCoeff(), high = most.maxCoeff();
    pass_.least = std::min(pass_.least, low);
    pass_.most = std::max(pass_.most, high);
    if (1 + low >= floor_ && high < LogSum::kLargest) return logs_.add(z.data(), length);
    const Eigen::ArrayXd shortfall = (1 - z.head(length) / floor_).max(0);
    root_.head(length) = z.head(length).max(floor_).inverse();
    slope_.head(length) = root_.head(length) * (1 + shortfall);
    pass_.value -= (root_.head(length).log() + shortfall + shortfall.square() / 2).sum();
  }

  void add_gradient(const Tile tile) {
    double* sums = gradient_.data();
    for (Index i = 0; i < tile.length; i += kStrip) {
      const Strip slope = strip(&slope_(i));
      for (Index j = 0; j < tile.width; ++j) {
        for (Index k = 0; tile.next && k < kStrip; k += kCacheLine) {
          simd::prefetch(tile.next + j * tile.step + i + k);
        }
        const auto part = [&, values = tile.at(i, j)](Index k) {
          return slope.segment<kWide>(k * kWide) * values.segment<kWide>(k * kWide);
        };
        Eigen::Array<double, kWide, 1>::Map(sums + j * kWide) +=
            (part(0) + part(1)) + (part(2) + part(3));
      }
    }
  }

  /// Tiles are gathered first, since a product of short columns is mostly its closing sums.
  void add_curvature(const Tile tile, bool last) {
    const Index step = scaled_.rows();
    Scalar* out = scaled_.data() + filled_;
    for (Index i = 0; i < tile.length; i += kStrip) {
      const Strip root = strip(&root_(i));
      for (Index j = 0; j < tile.width; ++j) {
        Eigen::Array<Scalar, kStrip, 1>::Map(out + j * step + i) =
            (root * tile.at(i, j)).template cast<Scalar>();
      }
    }
    filled_ += tile.length;
    if (!last && filled_ + kPadding < step) return;
    add_gram(scaled_.topRows(filled_), pass_.curvature);
    filled_ = 0;
  }

  const StridedView& scores_;
  const Vector& multiplier_;
  const double floor_;
  DualPass pass_;
  LogSum logs_;
  Matrix gradient_;  ///< A line for each lane of a register.
  /// log*'(z), and the root of -log*''(z). Above the floor both are 1 / z.
  TileLine slope_ = TileLine::Ones(), root_ = TileLine::Ones();
  Eigen::Matrix<Scalar, Eigen::Dynamic, Eigen::Dynamic> scaled_;
  Index filled_ = 0;
};

}  // namespace

DualPass& DualPass::operator+=(const DualPass& other) {
  value += other.value;
  gradient += other.gradient;
  curvature += other.curvature;
  least = std::min(least, other.least);
  most = std::max(most, other.most);
  return *this;
}

DualPass dual_pass(const StridedView& scores, const Vector& multiplier, Curvature curvature,
                   Vector& weights) {
  return sum_blocks(scores.rows(), 20 * kLongestTile, [&](Block block) {
    if (curvature == Curvature::exact) {
      return BlockPass<double>(scores, multiplier, true).run(block, weights);
    }
    return BlockPass<float>(scores, multiplier, curvature == Curvature::single).run(block, weights);
  });
}

}  // namespace tlgee
