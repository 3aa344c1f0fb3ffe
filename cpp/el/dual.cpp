#include "el/dual.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

#include "el/dual_pass.hpp"
#include "support/cholesky.hpp"
#include "support/parallel.hpp"
#include "support/products.hpp"

namespace tlgee {
namespace {

// Far from the solution a step only doubles the multiplier, and a double has 1,024 octaves.
constexpr int kMostIterations = 1200;
// By self-concordance, a step with this decrement changes the curvature by at most a tenth, and by
// far less unless one row dominates.
constexpr double kSlightDecrement = 2e-3;
// A weight this many times below 1/N belongs to an outlier, or is the zero weight of the hull's
// edge.
constexpr double kEdge = 1e13;
// A row at a smaller angle than this to a plane cannot be told from one that lies in it.
constexpr double kFlat = 1e-11;
constexpr double kIllConditioned = 1e-8, kIllConditionedInSingle = 1e-3;
constexpr double kDependent = 1e-12;

/// Scores in a well-conditioned basis: columns = original * forward, original = columns * backward.
struct Basis {
  Matrix columns, forward, backward;
};

/// Sizes that no outlier can move: each column's median nonzero magnitude, and each row's largest
/// entry in those units.
struct Sizes {
  explicit Sizes(const StridedView& scores)
      : columns(Vector::Ones(scores.cols())), rows(Vector::Zero(scores.rows())) {
    for (Index j = 0; j < scores.cols(); ++j) {
      Vector values = scores.col(j).cwiseAbs();
      const Index count = std::remove(values.begin(), values.end(), 0.0) - values.begin();
      if (count == 0) continue;
      std::nth_element(values.begin(), values.begin() + count / 2, values.begin() + count);
      columns(j) = values(count / 2);
      rows = rows.cwiseMax(scores.col(j).cwiseAbs() / columns(j));
    }
  }

  Vector columns, rows;
};

/// Makes the columns orthonormal under the row weights, by Gram-Schmidt applied twice. A column
/// of which less than the share `tolerance` remains is dropped.
void orthonormalise(Basis& basis, const Vector& weights, double tolerance) {
  const Vector relative = weights / weights.maxCoeff();
  const auto weighted = [&](Index j) { return basis.columns.col(j).cwiseProduct(relative); };
  const auto inner = [&](Index a, Index b) { return weighted(a).dot(weighted(b)); };
  const auto divide = [&](Index j, double divisor) {
    basis.columns.col(j) /= divisor;
    basis.forward.col(j) /= divisor;
    basis.backward.row(j) *= divisor;
  };
  std::vector<Index> kept;
  for (Index j = 0; j < basis.columns.cols(); ++j) {
    poll_interrupt();
    const double largest = weighted(j).cwiseAbs().maxCoeff();
    if (largest == 0) continue;
    divide(j, largest);
    const double before = std::sqrt(inner(j, j));
    for (int sweep = 0; sweep < 2; ++sweep) {
      for (const Index k : kept) {
        const double share = inner(k, j);
        basis.columns.col(j) -= share * basis.columns.col(k);
        basis.forward.col(j) -= share * basis.forward.col(k);
        basis.backward.row(k) += share * basis.backward.row(j);
      }
    }
    const double after = std::sqrt(inner(j, j));
    if (after <= tolerance * before) continue;
    divide(j, after);
    kept.push_back(j);
  }
  basis = {basis.columns(Eigen::placeholders::all, kept),
           basis.forward(Eigen::placeholders::all, kept),
           basis.backward(kept, Eigen::placeholders::all)};
}

class DualSolver {
 public:
  explicit DualSolver(const StridedView& scores) : scores_(scores), weights_(scores.rows()) {}

  DualSolution solve(const Vector& start, double tolerance) {
    if (start.size() > 0) move_to(start);
    if (start.size() == 0 || !(pass_.value >= 0)) move_to(Vector::Zero(scores_.cols()));
    if (!well_conditioned()) {
      if (!scores_.allFinite()) return finish(DualStatus::not_finite);
      // Large rows are weighted down, or one of them would make all the columns look alike.
      weights_ = sizes().rows.cwiseMax(1.0).cwiseInverse();
      multiplier_.setZero();
      change_basis(kDependent);
      if (multiplier_.size() == 0) return finish(DualStatus::converged);
    }
    double previous = kInfinity;
    for (; iterations_ < kMostIterations; ++iterations_) {
      if (separated()) return finish(DualStatus::outside_hull);
      if (!well_conditioned()) change_basis(0);
      const Vector step = factor_.solve(pass_.gradient);
      const double decrement = step.dot(pass_.gradient);
      if (decrement < tolerance) {
        pass_.value += decrement / 2;
        return finish(DualStatus::converged);
      }
      if (decrement < 1e-6 && decrement > previous / 2) {
        if (precision_ == Curvature::exact) return finish(DualStatus::converged);
        // Only an exact curvature can tell that rounding is what stalled the search.
        precision_ = Curvature::exact;
        move_to(multiplier_);
        previous = kInfinity;
        continue;
      }
      line_search(step, decrement);
      previous = decrement;
    }
    return finish(DualStatus::iteration_limit);
  }

 private:
  /// A move that is `slight` changes the curvature too little to be worth computing it again.
  void move_to(const Vector& multiplier, bool slight = false) {
    multiplier_ = multiplier;
    const Curvature wanted = slight ? Curvature::none : precision_;
    DualPass next = basis_ ? dual_pass(basis_->columns, multiplier_, wanted, weights_)
                           : dual_pass(scores_, multiplier_, wanted, weights_);
    if (slight) {
      next.curvature = std::move(pass_.curvature);
    } else {
      factor_ = Cholesky(next.curvature);
    }
    pass_ = std::move(next);
    if (wanted != Curvature::single || conditioned(kIllConditionedInSingle, 1e25)) return;
    precision_ = Curvature::exact;
    move_to(multiplier_);
  }

  bool conditioned(double least_pivot, double range) const {
    const auto diagonal = pass_.curvature.diagonal().array();
    return factor_.least_pivot() > least_pivot && (diagonal > 1 / range && diagonal < range).all();
  }

  bool well_conditioned() const { return conditioned(kIllConditioned, 1e200); }

  /// The multiplier is the normal of a plane through 0 with all the scores on one side.
  bool separated() {
    if (pass_.least >= 0 && pass_.most > 0) return true;
    if (pass_.most <= kEdge) return false;
    const Vector normal = original_multiplier();
    const double length = normal.cwiseAbs().dot(sizes().columns);
    return (scores_.lazyProduct(normal).array() >= -kFlat * length * sizes().rows.array()).all();
  }

  const Sizes& sizes() { return sizes_ ? *sizes_ : sizes_.emplace(scores_); }

  Vector original_multiplier() const {
    return basis_ ? basis_->forward * multiplier_ : multiplier_;
  }

  void change_basis(double tolerance) {
    const Matrix identity = Matrix::Identity(scores_.cols(), scores_.cols());
    if (!basis_) basis_ = Basis{scores_, identity, identity};
    const Vector original = original_multiplier();
    orthonormalise(*basis_, weights_.cwiseAbs(), tolerance);
    multiplier_ = basis_->backward * original;
    if (multiplier_.size() > 0) return move_to(multiplier_);
    pass_ = {};
    weights_.setConstant(1.0 / static_cast<double>(scores_.rows()));
  }

  void line_search(const Vector& step, double decrement) {
    const Vector from = multiplier_;
    const double value = pass_.value;
    for (double length = 1; length > 1e-12; length /= 2) {
      move_to(from + length * step, decrement < kSlightDecrement);
      // The objective is self-concordant, so a full step is safe once the decrement is small.
      if (decrement < 0.05 || pass_.value >= value + 0.1 * length * decrement) return;
    }
  }

  DualSolution finish(DualStatus status) {
    DualSolution solution;
    solution.status = status;
    solution.iterations = iterations_;
    solution.rank = multiplier_.size();
    solution.statistic = std::max(0.0, 2 * pass_.value);
    solution.multiplier = original_multiplier();
    solution.weights = std::move(weights_);
    symmetrise(pass_.curvature);
    solution.curvature = std::move(pass_.curvature);
    if (basis_) {
      const Matrix half = multiply(solution.curvature, basis_->backward);
      solution.curvature = multiply(Matrix(basis_->backward.transpose()), half);
    }
    if (status == DualStatus::outside_hull || status == DualStatus::not_finite) {
      solution.statistic = kInfinity;
      solution.weights.setConstant(kNaN);
    }
    return solution;
  }

  const StridedView& scores_;
  std::optional<Basis> basis_;
  std::optional<Sizes> sizes_;
  Vector multiplier_, weights_;
  DualPass pass_;
  Cholesky factor_;
  Curvature precision_ = Curvature::single;
  int iterations_ = 0;
};

}  // namespace

DualSolution solve_dual(StridedView scores, const Vector& start, double tolerance) {
  return DualSolver(scores).solve(start, tolerance);
}

}  // namespace tlgee
