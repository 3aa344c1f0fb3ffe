#pragma once

#include <Eigen/Core>
#include <cstdint>
#include <limits>
#include <stdexcept>

namespace tlgee {

using Index = Eigen::Index;
using Vector = Eigen::VectorXd;
using Matrix = Eigen::MatrixXd;
using Singles = Eigen::ArrayXf;
using Indices = Eigen::Matrix<std::int64_t, Eigen::Dynamic, 1>;
template <class Scalar>
using RowMajor = Eigen::Matrix<Scalar, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

using VectorView = Eigen::Ref<const Vector>;
using MatrixView = Eigen::Ref<const Matrix>;
using StridedView = Eigen::Ref<const Matrix, 0, Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>>;
using IndicesView = Eigen::Ref<const Indices>;

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

/// The data or the model cannot be used. The message is written for the user.
struct InputError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A search failed. The message is written for the user.
struct ConvergenceError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A matrix in memory that belongs to another. Steps are in entries.
inline auto strided(const double* data, Index rows, Index columns, Index row_step,
                    Index column_step) {
  using Steps = Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>;
  return Eigen::Map<const Matrix, 0, Steps>(data, rows, columns, Steps(column_step, row_step));
}

constexpr Index ceil_div(Index count, Index size) { return (count + size - 1) / size; }

}  // namespace tlgee
