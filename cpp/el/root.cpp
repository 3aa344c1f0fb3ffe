#include "el/root.hpp"

#include <cmath>
#include <functional>
#include <string>

#include "el/crossing.hpp"
#include "el/differences.hpp"
#include "el/slope_search.hpp"
#include "support/cholesky.hpp"
#include "support/products.hpp"

namespace tlgee {
namespace {

constexpr int kMostRootSteps = 100;
constexpr int kMostSweeps = 3;
constexpr double kMaxMisfitPerMoment = 0.5;  // half of the expected misfit at the true value
constexpr double kWorthSearching = 0.25, kOvershoot = 0.05;
constexpr double kSolved = 1e-3;  // a misfit that rounding may leave in smooth scores

Vector column_sums(const Matrix& scores) { return scores.colwise().sum(); }

std::string numbered(const std::string& what, Index position) {
  return what + " " + std::to_string(position) + " (counting from 0)";
}

InputError unidentified(Index parameter) {
  return InputError("The moments do not identify " + numbered("parameter", parameter) +
                    ": it has no effect, or the same as those before it.");
}

/// Where jumps defeat Newton's step, tries steps along each axis of the curvature until one is
/// taken. With many parameters that costs too much, and Newton's step is rarely stuck for long.
bool compass_search(const Cholesky& curvature, Index size, double decrement,
                    const std::function<bool(const Vector&)>& takes) {
  if (decrement < kWorthSearching || size > 12) return false;
  const Matrix axes = curvature.whiten(Matrix::Identity(size, size)).transpose();
  for (const double share : {0.5, -0.5, 0.15, -0.15, 1.5, -1.5}) {
    for (Index j = 0; j < size; ++j) {
      if (takes(share * std::sqrt(decrement) * axes.col(j))) return true;
    }
  }
  return false;
}

/// Newton's method from one start. Misfits are squared lengths of the sum, in chi-squared units.
class Descent {
 public:
  Descent(const Problem& problem, const Vector& start) : problem_(&problem) {
    move_to(start, problem.scores(start));
    if (!root_.scores.allFinite()) throw InputError("The moment is NaN or infinite at its start.");
    root_.jumps = has_jumps(problem, start);
    descend();
    // What looked flat or smooth at the start may not be so here.
    if (has_jumps(problem, root_.theta) != root_.jumps) {
      root_.jumps = !root_.jumps;
      descend();
    }
  }

  Root& root() { return root_; }
  double misfit() const { return misfit_; }

  bool converged() const {
    if (asymptote_) return false;
    if (!root_.jumps || removable_ < 0.5) return removable_ < (root_.jumps ? 0.5 : kSolved);
    // With jumps, the sum can be brought no nearer to zero than about p rows' scores.
    const Cholesky metric(root_.second_moments);
    const double heaviest =
        metric.whiten(root_.scores.transpose()).colwise().squaredNorm().maxCoeff();
    const auto size = static_cast<double>(root_.theta.size());
    return removable_ <
           0.5 + size * std::max(20 * size / double(problem_->rows(root_.scores)), heaviest);
  }

  /// Far from the answer, over-identified moments have false minima, where they all fit badly.
  bool convincing() const { return converged() && misfit_ < 10 * double(root_.scores.cols()); }

 private:
  void descend() {
    const bool square = root_.scores.cols() == root_.theta.size();
    // An over-identified root is only the start of the likelihood's own search.
    const double tolerance = square && !root_.jumps ? 1e-18 : 1e-5;
    double last_length = 0;
    asymptote_ = false;
    for (int iteration = 0; iteration < kMostRootSteps; ++iteration) {
      if (!root_.second_moments.allFinite()) return;
      // The ridge keeps the metric usable far from the root, where scores may be nearly constant.
      Matrix second_moments = root_.second_moments;
      second_moments.diagonal() *= 1 + 1e-10;
      const Cholesky metric(second_moments);
      const Vector residual = metric.whiten(column_sums(root_.scores));
      misfit_ = residual.squaredNorm();

      root_.jacobian = jacobian(metric);
      const Matrix slope = metric.whiten(root_.jacobian);
      const Vector gradient = slope.transpose() * residual;
      const Cholesky curvature(gram(slope));
      const Vector step = -curvature.solve(gradient);
      const double decrement = -step.dot(gradient);
      removable_ = square ? misfit_ : decrement;
      // A perfect fit leaves only rounding error, which no step removes.
      if (curvature.first_dependent() < 0 && step.norm() < 1e-14 * root_.theta.norm()) {
        removable_ = 0;
        return;
      }
      // Newton's steps shrink quickly near a root, and hardly along an asymptote.
      const bool quick = step.norm() < last_length / 100;
      last_length = step.norm();
      const bool last = iteration + 1 == kMostRootSteps;
      if (decrement < tolerance && quick) return;
      if (decrement >= tolerance && !last && line_search(metric, step, decrement)) continue;
      if (square && !root_.jumps)
        asymptote_ = misfit_ < kSolved && !passes_zero(metric, residual, step);
      if (decrement < tolerance) return;
      const auto improves = [&](const Vector& move) {
        return moves(metric, move, 0.02 * decrement);
      };
      if (!root_.jumps || !compass_search(curvature, step.size(), decrement, improves)) return;
    }
  }

  Matrix jacobian(const Cholesky& metric) {
    // The derivative that a user gives for scores that jump knows nothing of the jumps.
    if (!root_.jumps || !problem_->equation().custom()) {
      if (std::optional<Matrix> own = problem_->jacobian(root_.theta, {})) return *own;
    }
    if (!root_.jumps) return narrow_jacobian(*problem_, root_.theta, root_.scores, root_.steps);
    const double move = std::max(wide_move(root_.scores.rows()), std::sqrt(misfit_) / 4);
    return wide_jacobian(*problem_, root_.theta, metric, move, wide_steps_);
  }

  /// Whether the sum goes clearly past zero, if the step goes on for a little of a standard error.
  bool passes_zero(const Cholesky& metric, const Vector& residual, const Vector& step) const {
    const double size = residual.norm();
    if (size == 0) return true;
    const Matrix beyond = problem_->scores(root_.theta + (1 + kOvershoot / size) * step);
    return !(residual.dot(metric.whiten(column_sums(beyond)).col(0)) > -0.2 * kOvershoot * size);
  }

  /// Moves along the step, and returns whether that helped.
  bool line_search(const Cholesky& metric, const Vector& step, double decrement) {
    for (double length = 1; length >= (misfit_ > 1 ? 1e-9 : 0.05); length /= 2) {
      if (moves(metric, length * step, (root_.jumps ? 0.01 : 0.2) * length * decrement))
        return true;
    }
    return false;
  }

  /// Takes the step if it lowers the misfit by more than `fall`.
  bool moves(const Cholesky& metric, const Vector& step, double fall) {
    const Vector trial = root_.theta + step;
    if (trial == root_.theta || !trial.allFinite()) return false;
    Matrix moved = problem_->scores(trial);
    if (!(metric.whiten(column_sums(moved)).squaredNorm() < misfit_ - fall)) return false;
    move_to(trial, std::move(moved));
    return true;
  }

  void move_to(const Vector& theta, Matrix scores) {
    root_.theta = theta;
    root_.scores = std::move(scores);
    root_.second_moments = gram(root_.scores);
  }

  const Problem* problem_;
  Root root_;
  Matrix wide_steps_;
  bool asymptote_ = false;  ///< The sum only tends to zero.
  double misfit_ = kInfinity;
  double removable_ = kInfinity;  ///< The part of the misfit that a better theta could remove.
};

}  // namespace

Root find_root(const Problem& problem, const Vector& start) {
  const bool custom = problem.equation().custom();
  Descent best(problem, start);
  Vector nearer = start;
  const auto worth_retrying = [&] {
    if (custom) return !best.convincing();
    // A score with jumps is not monotone, so the descent can stop at a local minimum of the misfit.
    const bool is_near_zero = best.misfit() < kMaxMisfitPerMoment * double(start.size());
    return best.root().jumps && !(best.converged() && is_near_zero);
  };
  for (int sweep = 0; sweep < kMostSweeps && worth_retrying(); ++sweep) {
    nearer = custom ? cross_each_in_turn(problem, nearer) : follow_slopes(problem, nearer);
    Descent next(problem, nearer);
    const bool settled = next.converged();
    if (!best.converged() || (settled && next.misfit() < best.misfit() - 1)) best = std::move(next);
    if (settled) break;
  }
  if (best.converged()) return std::move(best.root());
  for (Index j = 0; custom && j < start.size(); ++j) {
    if (best.root().jacobian.size() > 0 && best.root().jacobian.col(j).isZero(0))
      throw unidentified(j);
  }
  throw ConvergenceError("The search for the estimate did not converge.");
}

void require_regular(const Problem& problem, const Root& root) {
  const Cholesky metric(root.second_moments, 1e-11);
  if (metric.first_dependent() >= 0) {
    throw InputError("The moments are redundant: " + numbered("moment", metric.first_dependent()) +
                     " is zero or a linear combination of those before it.");
  }
  const Matrix slope = metric.whiten(root.jacobian);
  if (problem.equation().custom() && !root.jumps && root.steps.size() == 0) {
    Vector steps;
    const Matrix measured = metric.whiten(narrow_jacobian(problem, root.theta, root.scores, steps));
    for (Index j = 0; j < slope.cols(); ++j) {
      if ((slope - measured).col(j).norm() <= 0.1 * measured.col(j).norm()) continue;
      throw InputError("jacobian is not the derivative of g in " + numbered("parameter", j) +
                       ". Correct it, or leave it out.");
    }
  }
  const Index loose = Cholesky(gram(slope), 1e-11).first_dependent();
  if (loose >= 0) throw unidentified(loose);
}

}  // namespace tlgee
