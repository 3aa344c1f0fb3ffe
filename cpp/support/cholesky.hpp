#pragma once

#include "support/types.hpp"

namespace tlgee {

/// The Cholesky factor of a positive semi-definite matrix, indifferent to the scale of its columns.
/// A column that the earlier ones explain is left out, and solutions are zero there.
class Cholesky {
 public:
  Cholesky() = default;

  /// Reads the lower triangle. A column is left out when the earlier ones leave less than the
  /// share `tolerance` of its diagonal entry.
  explicit Cholesky(const Matrix& matrix, double tolerance = 1e-13);

  Matrix solve(const Matrix& right) const { return unwhiten(whiten(right)); }

  /// L^-1 right, so that its squared norm is right' matrix^-1 right.
  Matrix whiten(const Matrix& right) const;

  /// L'^-1 right.
  Matrix unwhiten(Matrix right) const;

  double log_determinant() const;

  /// The least share of a column that the earlier ones leave; 0 if one was left out.
  double least_pivot() const { return least_pivot_; }

  /// The first column that was left out, or -1.
  Index first_dependent() const { return first_dependent_; }

 private:
  Matrix lower_;
  Vector inverse_diagonal_;
  double least_pivot_ = 1;
  Index first_dependent_ = -1;
};

}  // namespace tlgee
