#pragma once

#include <memory>
#include <optional>

#include "support/types.hpp"

namespace tlgee {

/// Scores psi_i(theta), with a row for each i and r columns, whose sum is to be zero.
class Equation {
 public:
  virtual ~Equation() = default;
  virtual Matrix scores(const Vector& theta) const = 0;

  /// sum_i weights_i d psi_i / d theta (r x p), or nothing if it must be found by differences.
  /// No weights means ones.
  virtual std::optional<Matrix> jacobian(const Vector& theta, const Vector& weights) const = 0;

  /// Replaces the score psi of each of the first `sources` rows by mixing * psi. Call it before
  /// the equation is shared, and on a user's own equation at most once.
  virtual void mix_sources(Index sources, const Matrix& mixing) = 0;

  /// Whether the scores jump as theta moves, if that is known.
  virtual std::optional<bool> jumps() const = 0;

  /// A far cheaper equation whose scores jump where these do, or none.
  virtual std::shared_ptr<const Equation> sketch() const { return nullptr; }

  /// Whether a user wrote it, so that its start may be far off and its Jacobian wrong.
  virtual bool custom() const { return false; }

  /// Whether threads other than the caller's may evaluate it.
  virtual bool thread_safe() const { return true; }
};

}  // namespace tlgee
