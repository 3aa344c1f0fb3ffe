// Scores of the form psi_i = z_i e_i(x_i' theta): instruments times a residual that depends on
// theta through one index. Every built-in estimand has this form.
#pragma once

#include "score/equation.hpp"
#include "support/parallel.hpp"

namespace tlgee {

class IndexEquation : public Equation {
 public:
  /// No instruments means z = x.
  IndexEquation(Matrix terms, Matrix instruments);

  const Matrix& terms() const { return terms_; }
  const Matrix& instruments() const { return instruments_.size() > 0 ? instruments_ : terms_; }

  /// The residuals of some rows at their indices. Unless `slopes` is null, or the residuals jump,
  /// it gets their derivatives in the index.
  virtual void evaluate(Block rows, const double* index, double* residuals,
                        double* slopes) const = 0;

  Matrix scores(const Vector& theta) const final;
  void mix_sources(Index sources, const Matrix& mixing) override;

 protected:
  /// x' theta.
  Vector index(Block rows, const Vector& theta) const;

 private:
  Matrix terms_, instruments_;
};

}  // namespace tlgee
