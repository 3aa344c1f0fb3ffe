// g = x (1{y <= x' theta} - q), for which m needs only the conditional distribution function.
// A quantile is the case x = 1.
#pragma once

#include "score/index_equation.hpp"
#include "score/orthogonal.hpp"

namespace tlgee {

class QuantileEquation : public IndexEquation {
 public:
  /// The Jacobian is a difference over x' theta plus and minus a bandwidth (Powell, 1991) that
  /// holds the share `window` of the rows. `bandwidth` is a first guess.
  QuantileEquation(std::shared_ptr<const Score> score, Imputations imputations, Matrix terms,
                   double level, double window, double bandwidth);

  void evaluate(Block rows, const double* index, double* residuals, double* slopes) const override;
  std::optional<Matrix> jacobian(const Vector& theta, const Vector& weights) const override;
  std::optional<bool> jumps() const override { return true; }

 private:
  /// The score of 1{x' theta - bandwidth < y <= x' theta + bandwidth}.
  Vector within(const Vector& theta, double bandwidth) const;

  std::shared_ptr<const Score> score_;
  Imputations imputations_;
  double level_, window_, bandwidth_;
};

}  // namespace tlgee
