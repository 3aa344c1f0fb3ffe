#include "learn/sieve/newton.hpp"

#include "support/cholesky.hpp"
#include "support/packet.hpp"
#include "support/products.hpp"

namespace tlgee::sieve {
namespace {

constexpr Index kTile = 1024;
// Below this decrement, in chi-squared units, a full step needs no check and no successor.
constexpr double kLastStep = 8;
// But rows that a fit is sure of have no curvature, so a long step can be wrong about them unseen.
constexpr double kLongestLastStep = 3;

Vector collect(const Terms& terms, double Term::* field) {
  Vector values(terms.size());
  for (std::size_t k = 0; k < terms.size(); ++k) values(Index(k)) = terms[k].*field;
  return values;
}

/// Of values less their centre: the largest size, and the sums of squares under the curvature and
/// under the squared gradient.
struct Spread {
  float reach, curvature, noise;
};

Spread spread_of(const Singles& values, float centre, const Residuals& residuals) {
  constexpr Index kStrip = 2 * kLanes<float>;
  using Strip = Eigen::Array<float, kStrip, 1>;
  Strip reach = Strip::Zero(), curvature = reach, noise = reach;
  const Index rest = values.size() % kStrip;
  for (Index i = 0; i + rest < values.size(); i += kStrip) {
    const Strip centred = values.segment<kStrip>(i) - centre;
    reach = reach.max(centred.abs());
    curvature += centred.square() * residuals.curvature.segment<kStrip>(i);
    noise += (centred * residuals.gradient.segment<kStrip>(i)).square();
  }
  const auto last = values.tail(rest) - centre;
  return {std::max(reach.maxCoeff(), rest > 0 ? last.abs().maxCoeff() : 0),
          curvature.sum() + (last.square() * residuals.curvature.tail(rest)).sum(),
          noise.sum() + (last * residuals.gradient.tail(rest)).square().sum()};
}

/// The inverse of a Hessian, corrected by the steps since it was taken (limited-memory BFGS).
class InverseHessian {
 public:
  InverseHessian(Matrix hessian, const Vector& ridge) {
    hessian.diagonal() += ridge;
    factor_ = Cholesky(hessian, 1e-6);
  }

  void learn(Vector step, Vector change) {
    if (step.dot(change) > 0) history_.emplace_back(std::move(step), std::move(change));
  }

  Vector times(const Vector& gradient) const { return times(gradient, history_.size()); }

 private:
  Vector times(const Vector& gradient, std::size_t count) const {
    if (count == 0) return factor_.solve(gradient);
    const auto& [step, change] = history_[count - 1];
    const double bend = step.dot(change), along = step.dot(gradient) / bend;
    const Vector earlier = times(gradient - along * change, count - 1);
    return earlier + (along - change.dot(earlier) / bend) * step;
  }

  Cholesky factor_;
  std::vector<std::pair<Vector, Vector>> history_;
};

}  // namespace

Vector coefficients(const Terms& terms) { return collect(terms, &Term::coefficient); }
Vector penalties(const Terms& terms) { return collect(terms, &Term::penalty); }

Expansion& Expansion::operator+=(const Expansion& other) {
  value += other.value;
  gradient += other.gradient;
  hessian += other.hessian;
  squared_gradients += other.squared_gradients;
  curvatures += other.curvatures;
  return *this;
}

Expansion expand(const Terms& terms, const BinnedFeatures& features, const Task& task,
                 bool with_hessian) {
  const auto size = static_cast<Index>(terms.size());
  const Index tile = with_hessian ? kTile : kTile / 2;
  Expansion total =
      sum_blocks(task.rows(), (terms.size() < kManyTerms ? 4 : 2) * kTile, [&](Block block) {
        Expansion part;
        // For a Hessian, columns are scaled by the root of the curvature, and a last one gives the
        // gradient. The padding keeps columns from sharing cache sets.
        Eigen::MatrixXf columns(tile + 16, size + 1);
        Matrix sums = Matrix::Zero(size + 1, with_hessian ? size + 1 : 1);
        Singles fit, root;
        LossTerms loss;
        for_tiles(block, tile, [&](Block rows) {
          const auto column = [&](Index k) { return columns.col(k).head(rows.size).array(); };
          fit.setZero(rows.size);
          for (Index k = 0; k < size; ++k)
            add_term(terms[k], features, rows, columns.col(k).data(), fit.data());
          task.evaluate(rows, fit, loss);
          part.value += loss.value.sum();
          part.squared_gradients += loss.gradient.square().sum();
          part.curvatures += loss.curvature.sum();
          if (!with_hessian)
            return add_cross(columns.topLeftCorner(rows.size, size), loss.gradient.matrix(), sums);
          root = loss.curvature.sqrt();
          if ((root != 1).any()) {
            for (Index k = 0; k < size; ++k) column(k) *= root;
          }
          column(size) = loss.gradient / root.max(1e-15F);
          add_gram(columns.topRows(rows.size), sums);
        });
        part.gradient =
            with_hessian ? Vector(sums.row(size).head(size)) : Vector(sums.topRows(size));
        if (with_hessian) part.hessian = sums.topLeftCorner(size, size);
        return part;
      });
  symmetrise(total.hessian);
  return total;
}

void minimise(Terms& terms, Expansion at, const BinnedFeatures& features, const Task& task) {
  const Vector ridge = penalties(terms);
  const auto move_to = [&](const Vector& point) {
    for (std::size_t k = 0; k < terms.size(); ++k) terms[k].coefficient = point(Index(k));
  };
  const auto objective = [&](const Vector& point) {
    return at.value + ridge.dot(point.cwiseAbs2()) / 2;
  };
  InverseHessian inverse(std::move(at.hessian), ridge);
  double previous = kInfinity;
  bool exact = true;  // whether the Hessian is that at the present coefficients
  for (int iteration = 0; iteration < 40; ++iteration) {
    const Vector from = coefficients(terms), gradient = at.gradient + ridge.cwiseProduct(from);
    const Vector step = -inverse.times(gradient);
    const double before = objective(from), decrement = -step.dot(gradient);
    const double gentle = std::min(kLastStep, 0.01 * double(task.rows())) * at.dispersion();
    const bool small = decrement < (exact ? gentle : gentle / 2);
    const bool trusted = task.loss->quadratic() || step.cwiseAbs().maxCoeff() < kLongestLastStep;
    if ((exact && task.loss->quadratic()) || (small && trusted)) return move_to(from + step);
    exact = terms.size() < kManyTerms || (!exact && decrement > previous / 2);
    previous = decrement;
    for (double length = 1;; length /= 3) {
      if (length < 1e-3) return move_to(from);
      move_to(from + length * step);
      at = expand(terms, features, task, exact);
      if (objective(from + length * step) < before - 0.05 * length * decrement) break;
      exact = true;
    }
    if (small) return;
    if (exact) {
      inverse = InverseHessian(std::move(at.hessian), ridge);
    } else {
      inverse.learn(step, at.gradient + ridge.cwiseProduct(from + step) - gradient);
    }
  }
}

Residuals::Residuals(const Terms& terms, const BinnedFeatures& features, const Task& task)
    : Residuals(linear_predictor(terms, features, task.rows()), task) {}

Residuals::Residuals(Singles values, const Task& task)
    : fit(std::move(values)), gradient(task.rows()), curvature(task.rows()) {
  for_blocks(task.rows(), 4096, [&](Block block) {
    LossTerms loss;
    task.evaluate(block, fit.segment(block.begin, block.size), loss);
    gradient.segment(block.begin, block.size) = loss.gradient;
    curvature.segment(block.begin, block.size) = loss.curvature;
  });
  dispersion = std::max(double(gradient.square().sum()) / curvature.sum(), 1e-10);
}

void describe(Terms& terms, const Residuals& residuals, const BinnedFeatures& features,
              const Task& task) {
  const Index rows = task.rows(), groups = task.groups.size() > 0 ? task.groups.maxCoeff() + 1 : 0;
  const float total = residuals.curvature.sum();
  const double spread = kOptions.prior_std * (task.loss->quadratic() ? 3 : 1);
  Vector shifts = Vector::Zero(Index(terms.size()));
  for_blocks(Index(terms.size()) - 1, ceil_div(200000, rows), [&](Block block) {
    Singles values(rows), sums;
    for (Index k = block.begin + 1; k <= block.end(); ++k) {
      Term& term = terms[k];
      evaluate(term.product, features, {0, rows}, values.data());
      const float centre = (values * residuals.curvature).sum() / total;
      shifts(k) = term.coefficient * (centre - term.centre);
      term.centre = centre;
      const Spread own = spread_of(values, centre, residuals);
      const double reach = own.reach / spread, curvature = own.curvature;
      term.penalty = residuals.dispersion * reach * reach;
      // The prior lets go of a line that has proved steep, or steps and bumps would take its place.
      if (term.product.size() == 1 && term.product[0].kind == Factor::linear)
        term.penalty /= 1 + std::pow(term.coefficient * reach, 4);
      // The sandwich variance, so that outliers and noisy regions do not pass for signal.
      double noise = own.noise;
      if (groups > 0) {
        sums.setZero(groups);
        for (Index i = 0; i < rows; ++i)
          sums(task.groups(i)) += (values(i) - centre) * residuals.gradient(i);
        const double design_effect = std::max(1.0, sums.square().sum() / (noise + 1e-30));
        noise *= design_effect;
        term.penalty *= design_effect;
      }
      term.variance = curvature / total;
      term.dispersion = std::max(residuals.dispersion, noise / (curvature + 1e-30));
    }
  });
  terms[0].coefficient += shifts.sum();
}

}  // namespace tlgee::sieve
