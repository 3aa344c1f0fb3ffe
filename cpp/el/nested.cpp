#include "el/nested.hpp"

#include <cmath>
#include <numeric>

#include "el/chord.hpp"
#include "support/products.hpp"

namespace tlgee {
namespace {

constexpr int kMostSmoothSteps = 300, kMostRoughSteps = 6;
// A step with a smaller decrement is taken on the model's word.
constexpr double kTrustedDecrement = 2e-5, kPreciseDecrement = 1e-8;
// Jumps make l too rough to minimise beyond a point. From this decrement down, the quadratic
// model's minimum stands in, which is Neyman's C(alpha) statistic.
constexpr double kRoughDecrement = 0.25;
// Both are in standard errors. The Jacobian's error enters the statistic squared.
constexpr double kJacobianRadius = 0.02, kDifference = 2e-3;

/// An orthonormal basis of what is orthogonal to the normals.
Matrix complement(const Matrix& normals) {
  const Index size = normals.rows();
  Matrix left = Matrix::Identity(size, size) - multiply(normals, normals.transpose());
  Matrix basis(size, size - normals.cols());
  for (auto direction : basis.colwise()) {
    poll_interrupt();
    Index longest = 0;
    const double length = std::sqrt(left.diagonal().maxCoeff(&longest));
    direction = left.col(longest) / length;
    left.noalias() -= direction * direction.transpose();
  }
  return basis;
}

}  // namespace

NestedSearch::NestedSearch(const Problem& problem, const StandardizedCoordinates& coordinates,
                           bool jumps, const Matrix& normals)
    : problem_(problem),
      coordinates_(coordinates),
      jumps_(jumps),
      precise_(normals.cols() == 0),
      free_(complement(normals)) {
  if (jumps) jacobian_ = multiply(coordinates.jacobian, multiply(coordinates.axes, free_));
}

/// Chords need scores that jump two or three times, which pays once a Gram matrix costs more. One
/// pass over the rows then serves all the trials.
std::vector<DualSolution> NestedSearch::solve(const std::vector<Point>& trials) const {
  std::vector<Point> points = trials;
  const bool by_chords = jumps_ && problem_.index_equation() && coordinates_.axes.cols() >= 8;
  const std::vector<const Slice*> fixed(trials.size(), nullptr);
  if (by_chords) solve_by_chords(problem_, coordinates_, 1e-3, fixed, points);
  std::vector<DualSolution> solutions(trials.size());
  parallel_for_if(problem_.equation().thread_safe(), Index(trials.size()), [&](Index k) {
    if (by_chords && points[k].statistic >= 0) {
      solutions[k].statistic = points[k].statistic;
      solutions[k].multiplier = points[k].multiplier;
    } else {
      const Vector theta = coordinates_.theta(trials[k].position);
      solutions[k] = solve_dual(problem_.scores(theta), trials[k].multiplier);
    }
  });
  return solutions;
}

/// Returns whether the last one was taken further away than `within`, and so was replaced.
bool NestedSearch::refresh_jacobian(const Vector& position, const Vector& weights, double within) {
  if (jumps_ || (jacobian_.size() > 0 && (position - jacobian_position_).norm() <= within))
    return false;
  jacobian_position_ = position;
  const Vector scaled = weights * double(weights.size());
  if (const std::optional<Matrix> own = problem_.jacobian(coordinates_.theta(position), scaled)) {
    jacobian_ = multiply(*own, multiply(coordinates_.axes, free_));
    return true;
  }
  const auto sum_at = [&](const Vector& move) {
    return weighted_cross(problem_.scores(coordinates_.theta(position + move)), {}, scaled);
  };
  // The weighted sum is zero here, so a one-sided difference needs only its other end.
  jacobian_.resize(coordinates_.slope.rows(), free_.cols());
  for (Index j = 0; j < free_.cols(); ++j) {
    const Vector move = kDifference * free_.col(j);
    jacobian_.col(j) = sum_at(move) / kDifference;
    if (precise_) jacobian_.col(j) = (jacobian_.col(j) - sum_at(-move) / kDifference) / 2;
  }
  return true;
}

Point NestedSearch::minimise(const Point& start) { return minimise_together({this}, {start})[0]; }

std::vector<Point> NestedSearch::minimise_together(const std::vector<NestedSearch*>& searches,
                                                   std::vector<Point> trials) {
  std::vector<Iterate> iterates(searches.size());
  std::vector<Point> minima(searches.size());
  std::vector<std::size_t> open(searches.size());
  std::iota(open.begin(), open.end(), 0);
  while (!open.empty()) {
    std::vector<DualSolution> solutions = searches[0]->solve(trials);
    std::size_t kept = 0;
    for (std::size_t j = 0; j < open.size(); ++j) {
      const std::size_t k = open[j];
      const auto minimum =
          searches[k]->record(iterates[k], trials[j].position, std::move(solutions[j]));
      if (minimum) {
        minima[k] = *minimum;
      } else {
        trials[kept] = searches[k]->next_trial(iterates[k]);
        open[kept++] = k;
      }
    }
    open.resize(kept);
    trials.resize(kept);
  }
  return minima;
}

Point NestedSearch::next_trial(const Iterate& at) const {
  const Vector move = free_ * (at.length * at.step);
  return {at.position + move, at.dual.multiplier + coordinates_.multiplier(move)};
}

/// A step of the line search. Returns the minimum, if the search is over.
std::optional<Point> NestedSearch::record(Iterate& at, const Vector& position, DualSolution trial) {
  const bool first = at.iteration == 0;
  at.last_step.resize(0);
  if (first || trial.statistic < at.dual.statistic - 0.02 * at.length * at.decrement) {
    at.position = position;
    at.dual = std::move(trial);
    if (!first) at.last_step = at.length * at.step;
    if (first && (free_.cols() == 0 || at.dual.statistic == kInfinity)) return at.point(0);
    return choose_step(at);
  }
  if (refresh_jacobian(at.position, at.dual.weights, 0)) return choose_step(at);
  at.length /= 2;
  if (at.length < (jumps_ ? 0.5 : 1e-6)) return at.point(jumps_ ? at.decrement : 0);
  return std::nullopt;
}

/// Quasi-Newton. The gradient of l is G' lambda, where G is the Jacobian under the EL weights, and
/// the Hessian starts as G' S^-1 G. Where scores jump, G stays the wide difference at the estimate.
std::optional<Point> NestedSearch::choose_step(Iterate& at) {
  update_model(at);
  at.step = -Cholesky(at.hessian).solve(at.gradient);
  at.decrement = -at.step.dot(at.gradient);
  at.length = 1;
  const bool exhausted = at.iteration++ == (jumps_ ? kMostRoughSteps : kMostSmoothSteps);
  if (exhausted && !jumps_ && at.decrement > 1e-3) {
    throw ConvergenceError("The search over the free parameters did not converge.");
  }
  const double enough = jumps_ ? kRoughDecrement : precise_ ? kPreciseDecrement : kTrustedDecrement;
  if (!exhausted && !(at.decrement <= enough)) return std::nullopt;
  if (!jumps_ && at.step.norm() < kJacobianRadius) at.position += free_ * at.step;
  return at.point(at.decrement);
}

/// Far from the estimate the quadratic model's decrement is only half trusted.
Point NestedSearch::Iterate::point(double decrement) const {
  return {position, dual.multiplier,
          dual.statistic - std::clamp(decrement, 0.0, dual.statistic / 2)};
}

/// Takes the gradient, and updates the Hessian by BFGS if the last step showed curvature.
void NestedSearch::update_model(Iterate& at) {
  refresh_jacobian(at.position, at.dual.weights, precise_ ? 0 : kJacobianRadius);
  const Vector gradient = jacobian_.transpose() * at.dual.multiplier;
  const double bend = at.last_step.size() > 0 ? at.last_step.dot(gradient - at.gradient) : 0;
  if (bend > 0 && !jumps_) {
    const Vector change = gradient - at.gradient, expected = at.hessian * at.last_step;
    at.hessian += change * change.transpose() / bend;
    at.hessian -= expected * expected.transpose() / expected.dot(at.last_step);
  } else if (at.dual.curvature.size() == 0) {
    at.hessian.setIdentity(free_.cols(), free_.cols());
  } else {
    at.hessian = gram(Cholesky(at.dual.curvature).whiten(jacobian_));
  }
  at.gradient = gradient;
}

}  // namespace tlgee
