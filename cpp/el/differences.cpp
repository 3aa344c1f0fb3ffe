#include "el/differences.hpp"

#include <cmath>

#include "support/products.hpp"

namespace tlgee {
namespace {

constexpr double kNarrowMove = 0.02;
constexpr double kSlack =
    1.15;  // any more, and a wide difference depends on where the search began
constexpr double kLeastStep = 2e-15;  // relative to theta: about ten roundings
constexpr int kMostTrials = 24;
constexpr int kMostRotations = 6;

/// A step, and half the change in each unit's scores between theta - step and theta + step.
struct Difference {
  Vector step;
  Matrix change;

  Vector total() const { return change.colwise().sum(); }
};

Difference difference(const Problem& problem, const Vector& theta, const Vector& step) {
  const Vector above = theta + step, below = theta - step;
  Difference result{(above - below) / 2, problem.scores(above)};
  result.change -= problem.scores(below);
  result.change /= 2;
  return result;
}

/// The difference along `step`, at the length where size_of(its total) is about `move`.
template <class Size>
Difference calibrated(const Problem& problem, const Vector& theta, const Vector& step, double move,
                      const Size& size_of) {
  Difference best;
  double length = 1, too_short = 0, too_long = kInfinity, furthest = 0;
  for (int trial = 0; trial < kMostTrials && too_long > kSlack * too_short; ++trial) {
    Difference tried = difference(problem, theta, length * step);
    const Vector total = tried.total();
    const double moved = total.allFinite() ? size_of(total) : kInfinity;
    if (trial == 0) best = {step, Matrix::Zero(tried.change.rows(), tried.change.cols())};
    // Longer steps are worth keeping only while they move the sum further.
    if (moved > 0 && moved < kInfinity && (too_long < kInfinity || moved > 1.01 * furthest)) {
      best = std::move(tried);
      furthest = moved;
    }
    if (moved > move / kSlack && moved < kSlack * move) break;
    (moved < move ? too_short : too_long) = length;
    length *= std::clamp(move / moved, 1e-3, moved > 0 ? 1e3 : 30.0);
    if (length <= too_short || length >= too_long) length = std::sqrt(too_short * too_long);
  }
  return best;
}

/// The difference along coordinate j that moves some moment's sum by `move` standard errors.
Difference along_coordinate(const Problem& problem, const Vector& theta, const Matrix& scores,
                            Index j, double step, double move) {
  const Eigen::ArrayXd errors = scores.colwise().norm().array().max(1e-150);
  return calibrated(problem, theta, step * Vector::Unit(theta.size(), j), move,
                    [&](const Vector& total) { return (total.array().abs() / errors).maxCoeff(); });
}

/// Whether squared difference quotients grow or vanish as a step of `move` standard errors shrinks.
bool jumps_within(const Problem& problem, const Vector& theta, double move) {
  const Matrix scores = problem.scores(theta);
  const Eigen::ArrayXd sizes = scores.colwise().squaredNorm();
  const Vector steps = first_steps(theta);
  for (Index j = 0; j < theta.size(); ++j) {
    const Difference wide = along_coordinate(problem, theta, scores, j, steps(j), move);
    const double shrink = std::max(1e-3, kLeastStep * std::abs(theta(j)) / wide.step(j));
    const Difference narrow = difference(problem, theta, shrink * wide.step);
    const Eigen::ArrayXd far = wide.change.colwise().squaredNorm();
    const Eigen::ArrayXd near = (narrow.change / shrink).colwise().squaredNorm();
    const auto matters = far * double(scores.rows()) > 1e-6 * sizes;
    // Only a jump at theta itself moves the sum so far within a few roundings.
    if (shrink > 0.25 && matters.any()) return true;
    // A steep curve changes its slope too, but for all the rows alike.
    const Eigen::ArrayXd shared =
        (wide.change.array() * narrow.change.array()).colwise().sum() / shrink;
    const auto alike = shared.square() > 0.99 * far * near;
    if ((matters && ((far > 3 * near && !alike) || near > 3 * far)).any()) return true;
  }
  return false;
}

}  // namespace

Vector first_steps(const Vector& theta) {
  return (theta.array() == 0).select(1e-5, 1e-3 * theta.cwiseAbs());
}

Matrix narrow_jacobian(const Problem& problem, const Vector& theta, const Matrix& scores,
                       Vector& steps) {
  if (steps.size() == 0) steps = first_steps(theta);
  Matrix jacobian(scores.cols(), theta.size());
  for (Index j = 0; j < theta.size(); ++j) {
    const Difference found = along_coordinate(problem, theta, scores, j, steps(j), kNarrowMove);
    steps(j) = found.step(j);
    jacobian.col(j) = found.total() / steps(j);
  }
  return jacobian;
}

double wide_move(Index units) { return 0.4 * std::pow(double(units), 0.3); }

/// Wide differences are noisy, and that noise would hide the small gap between two parameters with
/// nearly the same effect. So the steps are turned until their effects are nearly orthogonal.
Matrix wide_jacobian(const Problem& problem, const Vector& theta, const Cholesky& metric,
                     double move, Matrix& steps) {
  if (steps.size() == 0) steps = first_steps(theta).asDiagonal();
  const auto size_of = [&](const Vector& total) { return metric.whiten(total).norm(); };
  Matrix totals;
  for (int rotation = 0;; ++rotation) {
    for (Index j = 0; j < theta.size(); ++j) {
      const Difference found = calibrated(problem, theta, steps.col(j), move, size_of);
      if (j == 0) totals.resize(found.change.cols(), theta.size());
      totals.col(j) = found.total();
      steps.col(j) = found.step;
    }
    const Matrix effects = metric.whiten(totals);
    Matrix overlaps = gram(effects);
    overlaps.diagonal() *= 1 + 1e-4;  // two steps may pass exactly the same jumps
    const Cholesky factor(overlaps);
    if (factor.least_pivot() > 0.6 || factor.least_pivot() == 0 || rotation == kMostRotations)
      break;
    steps = move * factor.whiten(steps.transpose()).transpose();
  }
  // Solves jacobian * steps = totals; Gram-Schmidt keeps the steps upper triangular.
  for (Index j = 0; j < theta.size(); ++j) {
    for (Index k = 0; k < j; ++k) totals.col(j) -= steps(k, j) * totals.col(k);
    totals.col(j) /= steps(j, j);
  }
  return totals;
}

Matrix summed_jacobian(const Problem& problem, const Vector& theta) {
  const bool jumps = has_jumps(problem, theta);
  if (!jumps) {
    if (std::optional<Matrix> own = problem.jacobian(theta, {})) return *own;
  }
  const Matrix scores = problem.scores(theta);
  if (Vector steps; !jumps) return narrow_jacobian(problem, theta, scores, steps);
  Matrix steps;
  const Cholesky metric(gram(scores));
  return wide_jacobian(problem, theta, metric, wide_move(scores.rows()), steps);
}

bool has_jumps(const Problem& problem, const Vector& theta) {
  if (const auto known = problem.equation().jumps()) return *known;
  if (auto equation = problem.equation().sketch()) {
    // Its jumps are sparser, so it must look further, where a sharp bend can pass for one.
    const Problem sketch(std::move(equation), {}, 0);
    if (!jumps_within(sketch, theta, 4)) return false;
    if (jumps_within(sketch, theta, 0.5)) return true;
  }
  return jumps_within(problem, theta, 0.5);
}

}  // namespace tlgee
