// A score is a sum of terms: each has some rows, their coefficients, and either g at the rows' own
// outcomes or its conditional mean m. That of Yan and Chen (2024), with tau = m / N, has three:
//
//   source rows:  + rho(X) / (1 - tau)   times g(X, Y, theta)
//   source rows:  - rho(X) / (1 - tau)   times m(X, theta)
//   target rows:  + 1 / tau              times m(X, theta)
//
// It is linear in g, so this class applies it to any function of y, and each moment family is
// written once in those terms.
#pragma once

#include <memory>
#include <vector>

#include "impute/imputation.hpp"

namespace tlgee {

/// One for each repeat of the sample split.
using Imputations = std::vector<std::shared_ptr<const Imputation>>;

/// Row k's score is observed(k) g + sum over repeats r of imputed(k, r) m_r.
struct Score {
  /// A row's coefficient is factor * weight * ratio, averaged over the repeats.
  struct Term {
    Index begin;  ///< The first of its rows, among the score's. It covers one whole sample's.
    double factor;
    Eigen::Map<const Vector> weights;  ///< In a term in g, a row with no label has 0.
    Eigen::Map<const Matrix> ratios;   ///< A column for each repeat. No columns means 1.
    bool imputed;                      ///< Whether it multiplies m, and not g.
  };

  /// `rows` are rising positions in the pooled sample, of which the first `sources` are the
  /// source's. `y` is finite, and covers the rows up to the end of the last term in g.
  Score(Indices rows, Index sources, Vector y, const std::vector<Term>& terms, Index repeats);

  Index size() const { return rows.size(); }

  /// Only the part that needs no imputations.
  Score observed_part() const;

  /// The score of a function, given its values at `y` and its conditional means at `rows`.
  Vector apply(VectorView values, MatrixView means) const;

  /// The score of 1{y <= t[k]} for a block of rows.
  void at_most(const Imputations& imputations, Block block, const double* t, double* out) const;

  Indices rows;
  Index sources;
  Vector y, observed;
  Matrix imputed;  ///< No columns if no term has m.
  Vector mass;     ///< The score of the constant 1.
};

}  // namespace tlgee
