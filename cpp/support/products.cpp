#include "support/products.hpp"

#include "support/packet.hpp"
#include "support/parallel.hpp"

namespace tlgee {
namespace {

// The most columns a side whose products all stay in registers.
#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int kPanel = 4;
#else
constexpr int kPanel = 3;
#endif

/// The Left x Right dot products that start at columns i and j.
template <int Left, int Right, class Scalar>
void add_panel(const ColumnsView<Scalar>& left, const ColumnsView<Scalar>& right, Index i, Index j,
               Matrix& out) {
  using Packet = tlgee::Packet<Scalar>;
  constexpr Index lanes = kLanes<Scalar>;
  const Scalar *a = left.col(i).data(), *b = right.col(j).data();
  const Index a_step = left.outerStride(), b_step = right.outerStride();
  const Index rows = left.rows(), whole = rows - rows % lanes;

  Packet sums[Left][Right];
  for (auto& line : sums) {
    for (auto& sum : line) sum = simd::pset1<Packet>(0);
  }
  const auto add = [&](Index row, auto keep) {
    Packet rights[Right];
    for (int v = 0; v < Right; ++v) rights[v] = keep(simd::ploadu<Packet>(b + v * b_step + row));
    for (int u = 0; u < Left; ++u) {
      const Packet value = simd::ploadu<Packet>(a + u * a_step + row);
      for (int v = 0; v < Right; ++v) sums[u][v] = simd::pmadd(value, rights[v], sums[u][v]);
    }
  };
  for (Index row = 0; row < whole; row += lanes) add(row, [](Packet all) { return all; });
  if (whole < rows) {
    // The last register reaches back over rows that are already counted.
    const Packet fresh =
        simd::pcmp_le(simd::pset1<Packet>(0), simd::plset<Packet>(Scalar(rows - whole - lanes)));
    add(rows - lanes, [&](Packet all) { return simd::pand(all, fresh); });
  }
  for (int v = 0; v < Right; ++v) {
    for (int u = 0; u < Left; ++u) out(i + u, j + v) += simd::predux(sums[u][v]);
  }
}

/// Picks the widest panel that fits.
template <int Left, int Right, class Scalar>
void add_fitting_panel(const ColumnsView<Scalar>& left, const ColumnsView<Scalar>& right, Index i,
                       Index j, Matrix& out) {
  if constexpr (Left > 1) {
    if (left.cols() - i < Left) return add_fitting_panel<Left - 1, Right>(left, right, i, j, out);
  }
  if constexpr (Right > 1) {
    if (right.cols() - j < Right) return add_fitting_panel<Left, Right - 1>(left, right, i, j, out);
  }
  add_panel<Left, Right>(left, right, i, j, out);
}

template <class Scalar>
void add_panels(const ColumnsView<Scalar>& left, const ColumnsView<Scalar>& right, bool lower_only,
                Matrix& out) {
  if (left.rows() < kLanes<Scalar>) {
    out.topLeftCorner(left.cols(), right.cols()) +=
        left.transpose().lazyProduct(right).template cast<double>();
    return;
  }
  for (Index j = 0; j < right.cols(); j += kPanel) {
    for (Index i = lower_only ? j : 0; i < left.cols(); i += kPanel) {
      add_fitting_panel<kPanel, kPanel, Scalar>(left, right, i, j, out);
    }
  }
}

/// `Count` columns of a product, from column j, in strips of rows that stay in registers.
template <int Count>
void multiply_columns(const MatrixView& tile, const MatrixView& small, Index j,
                      Eigen::Ref<Matrix>& out) {
  if constexpr (Count > 1) {
    if (small.cols() - j < Count) return multiply_columns<Count - 1>(tile, small, j, out);
  }
  constexpr int packets = kPanel == 4 ? 4 : 2;
  constexpr Index lanes = kLanes<double>;
  const double *from = tile.data(), *factors = small.col(j).data();
  double* to = out.col(j).data();
  const Index from_step = tile.outerStride(), step = small.outerStride(),
              to_step = out.outerStride();
  const Index rows = tile.rows(), depth = tile.cols(), whole = rows - rows % (packets * lanes);
  for (Index row = 0; row < whole; row += packets * lanes) {
    Packet<double> sums[Count][packets];
    for (auto& line : sums) {
      for (auto& sum : line) sum = simd::pset1<Packet<double>>(0);
    }
    for (Index k = 0; k < depth; ++k) {
      Packet<double> values[packets];
      for (int u = 0; u < packets; ++u) {
        values[u] = simd::ploadu<Packet<double>>(from + k * from_step + row + u * lanes);
      }
      for (int v = 0; v < Count; ++v) {
        const auto factor = simd::pset1<Packet<double>>(factors[v * step + k]);
        for (int u = 0; u < packets; ++u) sums[v][u] = simd::pmadd(values[u], factor, sums[v][u]);
      }
    }
    for (int v = 0; v < Count; ++v) {
      for (int u = 0; u < packets; ++u)
        simd::pstoreu(to + v * to_step + row + u * lanes, sums[v][u]);
    }
  }
  for (int v = 0; v < Count && whole < rows; ++v) {
    double* sums = to + v * to_step;
    std::fill(sums + whole, sums + rows, 0.0);
    for (Index k = 0; k < depth; ++k) {
      const double factor = factors[v * step + k], *values = from + k * from_step;
      for (Index row = whole; row < rows; ++row) sums[row] += values[row] * factor;
    }
  }
}

}  // namespace

void add_cross(ColumnsView<float> left, ColumnsView<float> right, Matrix& out) {
  add_panels<float>(left, right, false, out);
}

void add_cross(ColumnsView<double> left, ColumnsView<double> right, Matrix& out) {
  add_panels<double>(left, right, false, out);
}

void add_gram(ColumnsView<float> columns, Matrix& out) {
  add_panels<float>(columns, columns, true, out);
}

void add_gram(ColumnsView<double> columns, Matrix& out) {
  add_panels<double>(columns, columns, true, out);
}

void symmetrise(Matrix& matrix) {
  for (Index j = 1; j < matrix.cols(); ++j) matrix.col(j).head(j) = matrix.row(j).head(j);
}

void multiply_tile(MatrixView tile, MatrixView small, Eigen::Ref<Matrix> out) {
  constexpr int kColumns = 6;
  if (tile.rows() == 0) return;
  for (Index j = 0; j < small.cols(); j += kColumns)
    multiply_columns<kColumns>(tile, small, j, out);
}

Matrix multiply(MatrixView tall, const Matrix& small) {
  Matrix result(tall.rows(), small.cols());
  const Index work = std::max<Index>(small.size(), 1);
  for_blocks(tall.rows(), 512 * ceil_div(32, work), [&](Block block) {
    multiply_tile(tall.middleRows(block.begin, block.size), small,
                  result.middleRows(block.begin, block.size));
  });
  return result;
}

// Changing from row to column order is several times faster on blocks that fit the cache.
void copy_rows(StridedView from,
               Eigen::Ref<Matrix, 0, Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>> to) {
  for_blocks(from.rows(), 256 * ceil_div(512, from.cols()), [&](Block block) {
    for_tiles(block, 256, [&](Block tile) {
      to.middleRows(tile.begin, tile.size) = from.middleRows(tile.begin, tile.size);
    });
  });
}

Matrix gram(MatrixView columns) {
  Matrix total = sum_blocks(columns.rows(), 4096, [&](Block block) {
    Matrix sum = Matrix::Zero(columns.cols(), columns.cols());
    for_tiles(block, 512, [&](Block tile) {
      poll_interrupt();
      add_gram(columns.middleRows(tile.begin, tile.size), sum);
    });
    return sum;
  });
  symmetrise(total);
  return total;
}

Matrix weighted_cross(MatrixView left, const Vector& weights, MatrixView right) {
  return sum_blocks(left.rows(), 4096, [&](Block block) {
    Matrix sum = Matrix::Zero(left.cols(), right.cols()), scaled;
    for_tiles(block, 512, [&](Block tile) {
      poll_interrupt();
      const auto rows = right.middleRows(tile.begin, tile.size);
      if (weights.size() == 0) return add_cross(left.middleRows(tile.begin, tile.size), rows, sum);
      scaled = weights.segment(tile.begin, tile.size).asDiagonal() * rows;
      add_cross(left.middleRows(tile.begin, tile.size), scaled, sum);
    });
    return sum;
  });
}

}  // namespace tlgee
