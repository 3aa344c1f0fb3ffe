// Coordinates around the estimate in which its error is standard normal, so that 2 l is nearly the
// squared length of a position. Searches work in them, whatever the units of theta.
#pragma once

#include "support/cholesky.hpp"

namespace tlgee {

struct StandardizedCoordinates {
  StandardizedCoordinates() = default;

  /// From the Jacobian G of the summed score, and the scores' second moments S.
  StandardizedCoordinates(Vector origin, Matrix jacobian, const Matrix& second_moments);

  /// For each column of positions.
  Matrix theta(const Matrix& positions) const;

  /// How far lambda moves with the position, to first order.
  Vector multiplier(const Vector& move) const { return metric.unwhiten(slope * move); }

  Vector origin;
  Matrix jacobian;  ///< G.
  Cholesky metric;  ///< Of S.
  Matrix axes;      ///< A root of the covariance, (G' S^-1 G)^-1.
  Matrix slope;     ///< The whitened sum's Jacobian in the position. Its columns are orthonormal.
};

/// The positions t * shift + (anything orthogonal to the normals), for a number t.
struct Slice {
  Vector shift;
  Matrix normals;  ///< Orthonormal.

  Index freedom() const { return normals.rows() - normals.cols(); }
};

/// A candidate for the least 2 l on a slice.
struct Point {
  Vector position, multiplier;
  double statistic = kNaN;  ///< NaN until it is solved.
};

}  // namespace tlgee
