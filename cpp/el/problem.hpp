#pragma once

#include <algorithm>
#include <memory>

#include "score/index_equation.hpp"

namespace tlgee {

/// An equation over independent units: rows, or clusters of rows whose scores are summed.
class Problem {
 public:
  /// `clusters` gives each row's unit among `count`; if it is empty, each row is a unit.
  Problem(std::shared_ptr<const Equation> equation, Indices clusters, Index count);

  const Equation& equation() const { return *equation_; }

  /// The same, or null if it is of another kind.
  const IndexEquation* index_equation() const {
    return dynamic_cast<const IndexEquation*>(equation_.get());
  }

  const Indices& clusters() const { return clusters_; }
  Index cluster_count() const { return count_; }

  /// A line for each unit.
  Matrix scores(const Vector& theta) const;

  /// How many rows are behind the units' `scores`.
  Index rows(const Matrix& scores) const { return std::max(clusters_.size(), scores.rows()); }

  /// The equation's own Jacobian, given a weight for each unit.
  std::optional<Matrix> jacobian(const Vector& theta, const Vector& weights) const;

 private:
  std::shared_ptr<const Equation> equation_;
  Indices clusters_;
  Index count_;
};

}  // namespace tlgee
