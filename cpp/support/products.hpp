// Products of tall, narrow column-major matrices. Eigen's general product would first repack both
// sides, which costs more than the arithmetic when there are few columns.
#pragma once

#include "support/types.hpp"

namespace tlgee {

template <class Scalar>
using ColumnsView = Eigen::Ref<const Eigen::Matrix<Scalar, Eigen::Dynamic, Eigen::Dynamic>>;

/// out += left' right.
void add_cross(ColumnsView<float> left, ColumnsView<float> right, Matrix& out);
void add_cross(ColumnsView<double> left, ColumnsView<double> right, Matrix& out);

/// out += columns' columns, in the lower triangle. Entries above it are left undefined.
void add_gram(ColumnsView<float> columns, Matrix& out);
void add_gram(ColumnsView<double> columns, Matrix& out);

/// Copies the lower triangle to the upper.
void symmetrise(Matrix& matrix);

/// left' diag(weights) right, in parallel. No weights means ones.
Matrix weighted_cross(MatrixView left, const Vector& weights, MatrixView right);

/// columns' columns, in parallel.
Matrix gram(MatrixView columns);

/// out = tile * small.
void multiply_tile(MatrixView tile, MatrixView small, Eigen::Ref<Matrix> out);

/// Copies between any layouts, in parallel.
void copy_rows(StridedView from,
               Eigen::Ref<Matrix, 0, Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>> to);

/// tall * small, in parallel.
Matrix multiply(MatrixView tall, const Matrix& small);

}  // namespace tlgee
