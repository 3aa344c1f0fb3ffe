// Averages over a conditional law: m(x, theta) = (1 / kappa) sum_nu g(x, Y_nu, theta).
//
// Draws come from a generator keyed by the row and counted by the draw, so they are the same at
// every theta and for any number of threads, and are never stored.
#pragma once

#include <memory>

#include "impute/law.hpp"
#include "support/parallel.hpp"
#include "support/random.hpp"

namespace tlgee {

/// A line for each row, and a column for each node.
struct Nodes {
  Matrix values;
  Matrix weights;  ///< Empty if all are 1 / Imputation::size().
};

class Imputation {
 public:
  enum class Scheme {
    /// Draw nu is the quantile at (nu + U) / kappa, with U uniform for each row. A law with at most
    /// kappa atoms gives those instead, with their probabilities. The distribution function is
    /// exact.
    stratified,
    /// Each draw picks one of kStrata such quantiles independently, so it follows the law exactly
    /// and costs one table look-up.
    independent
  };
  static constexpr Index kStrata = 1024;

  Imputation(std::shared_ptr<const Law> law, Scheme scheme, Index kappa, std::uint64_t seed);

  Index rows() const { return law_->rows(); }

  /// How many nodes each row has.
  Index size() const { return atoms_.size() > 0 ? atoms_.size() : kappa_; }

  /// Some of a row's nodes, and their weights. Over all nodes the weights sum to 1.
  void nodes(Index row, Block which, double* values, double* weights) const;

  /// The same for many rows.
  Nodes nodes(IndicesView rows, Block which) const;

  /// out[k] = the average of 1{Y <= t[k]} at rows[k].
  void cdf(const std::int64_t* rows, const double* t, Index count, double* out) const;

  /// Each row's average of Y, and of its squared distance from that average if asked.
  Matrix moments(bool with_variance) const;

  /// Each row's average of its independent draws, less that of all the strata that they pick from.
  Vector noise() const;

  /// All the nodes of these rows.
  RowMajor<double> draws(Block rows) const;

 private:
  double offset(Index row) const { return random_.child(0).uniform(row); }
  Random stream(Index row) const { return random_.child(1).child(row); }
  double average_draw(Index row, const Vector& table) const;
  Vector strata(Index row) const;

  std::shared_ptr<const Law> law_;
  Scheme scheme_;
  Index kappa_;
  Random random_;
  Vector atoms_;
};

}  // namespace tlgee
