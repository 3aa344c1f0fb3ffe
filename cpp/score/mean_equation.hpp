// Moments that are linear in y, so that m needs only the conditional mean:
//
//   g = z (y - mu(x' theta))        identity, logit and log links
//   g = z (y exp(-x' theta) - 1)    gamma regression with the log link
//
// A mean is the case x = z = 1, and least squares and the GLMs have z = x.
#pragma once

#include <string>

#include "score/index_equation.hpp"

namespace tlgee {

class MeanEquation : public IndexEquation {
 public:
  struct Family;

  /// `outcome` and `mass` are the scores of y and of 1. No instruments means z = x.
  MeanEquation(const std::string& family, Vector outcome, Vector mass, Matrix terms,
               Matrix instruments);

  /// The index at which the family has this mean.
  static double link(const std::string& family, double mean);

  void evaluate(Block rows, const double* index, double* residuals, double* slopes) const override;
  std::optional<Matrix> jacobian(const Vector& theta, const Vector& weights) const override;
  void mix_sources(Index sources, const Matrix& mixing) override;
  std::optional<bool> jumps() const override { return false; }

 private:
  const Family& family_;
  Vector outcome_, mass_;
  /// The first rows, whose residuals ignore theta: under the orthogonal score, the source's.
  Index fixed_ = 0;
  std::optional<Matrix> constant_jacobian_;
};

}  // namespace tlgee
