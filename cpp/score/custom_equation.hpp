// Any other g: its conditional mean is an average over each row's imputed nodes.
#pragma once

#include <functional>

#include "score/equation.hpp"
#include "score/orthogonal.hpp"

namespace tlgee {

/// A function of (x, y, theta) with `width` values, evaluated on many rows at once.
struct Integrand {
  using Use = std::function<void(const StridedView& values)>;

  /// `y` has a line for each of the score's `rows`, which lie in one sample, and a column for each
  /// node. It lends `use` a line of values for each entry of `y`, one column of `y` after another.
  std::function<void(Block rows, MatrixView y, const Vector& theta, const Use& use)> evaluate;
  Index width = 0;
  bool thread_safe = false;
};

/// g(x, y, theta, out, data), where x points to one row's covariates.
using CompiledMoment = void (*)(const double*, double, const double*, double*, void*);

/// `covariates` has a line for each of the score's rows. The number of values is found by a call.
Integrand compiled_integrand(CompiledMoment g, void* data, RowMajor<double> covariates, double y,
                             const Vector& theta);

/// A moment that is a polynomial in y needs only the law's first moments. Its conditional mean is
/// then a weighted sum of its values at a few outcomes, and the weights may be negative.
struct Interpolation {
  Vector outcomes;
  std::vector<Matrix> weights;  ///< For each repeat: a line for each of the score's rows.
  std::vector<bool> applies;    ///< For each moment.
};

class CustomEquation : public Equation {
 public:
  /// `derivative` has the r x p entries of dg / dtheta in row order, or none. An equation that
  /// will be `searched` keeps its nodes, if they are not too many. There need be no imputations if
  /// the interpolation applies to every moment.
  CustomEquation(std::shared_ptr<const Score> score, Imputations imputations,
                 Interpolation interpolation, Integrand moment, Integrand derivative,
                 bool searched);

  Matrix scores(const Vector& theta) const override;
  std::optional<Matrix> jacobian(const Vector& theta, const Vector& weights) const override;
  void mix_sources(Index, const Matrix& mixing) override { mixing_ = mixing; }
  std::optional<bool> jumps() const override { return std::nullopt; }
  std::shared_ptr<const Equation> sketch() const override { return sketch_; }
  bool custom() const override { return true; }
  bool thread_safe() const override { return moment_.thread_safe && derivative_.width == 0; }

 private:
  std::vector<Block> blocks(const Integrand& integrand) const;
  Matrix score_of(const Integrand& integrand, Block rows, const Vector& theta) const;
  Matrix averaged(const Integrand& integrand, Block rows, const Vector& theta) const;
  Matrix interpolated(const Integrand& integrand, Block rows, const Vector& theta) const;
  bool mixes(Block rows) const { return mixing_.size() > 0 && rows.begin < score_->sources; }

  std::shared_ptr<const Score> score_;
  Imputations imputations_;
  Interpolation interpolation_;
  Integrand moment_, derivative_;
  Matrix mixing_;
  std::vector<Nodes> kept_;  ///< For each repeat, or none.
  std::shared_ptr<const Equation> sketch_;
};

}  // namespace tlgee
