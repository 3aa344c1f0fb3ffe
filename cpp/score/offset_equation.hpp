#pragma once

#include "score/equation.hpp"

namespace tlgee {

/// Another equation's scores plus a matrix that is free of theta, such as a control variate.
class OffsetEquation final : public Equation {
 public:
  OffsetEquation(std::shared_ptr<Equation> inner, Matrix offsets)
      : inner_(std::move(inner)), offsets_(std::move(offsets)) {}

  Matrix scores(const Vector& theta) const override {
    Matrix result = inner_->scores(theta);
    result += offsets_;
    return result;
  }

  std::optional<Matrix> jacobian(const Vector& theta, const Vector& weights) const override {
    return inner_->jacobian(theta, weights);
  }

  /// The offsets stay as they are.
  void mix_sources(Index sources, const Matrix& mixing) override {
    inner_->mix_sources(sources, mixing);
  }

  std::optional<bool> jumps() const override { return inner_->jumps(); }
  std::shared_ptr<const Equation> sketch() const override { return inner_->sketch(); }
  bool custom() const override { return inner_->custom(); }
  bool thread_safe() const override { return inner_->thread_safe(); }

 private:
  std::shared_ptr<Equation> inner_;
  Matrix offsets_;
};

}  // namespace tlgee
