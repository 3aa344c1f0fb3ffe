#include "el/crossing.hpp"

#include <cmath>
#include <numeric>
#include <vector>

#include "el/differences.hpp"
#include "el/dual.hpp"
#include "support/parallel.hpp"
#include "support/search.hpp"

namespace tlgee {
namespace {

constexpr int kMostExpansions = 100;
constexpr int kMostLooks = 10;
constexpr double kPole = 1e3;
constexpr double kRounding = 1e-9;  // a sum that should be exactly zero may fall this short

double next_above(double t) { return std::nextafter(t, kInfinity); }
double next_below(double t) { return std::nextafter(t, -kInfinity); }

bool accepts(double z, double level) { return level < 0 ? z >= level : z < level; }

double standardised_sum(const Matrix& scores) {
  const double sum = scores.sum(), size = scores.norm();
  return !std::isfinite(size) ? kNaN : sum == 0 ? 0 : sum / size;
}

/// The sum of each moment as one parameter varies.
class Line {
 public:
  struct Point {
    double t;
    Vector sums, errors;
  };
  struct Change {
    double t;
    Index moment;
  };

  Line(const Problem& problem, const Vector& theta, Index parameter)
      : problem_(problem), theta_(theta), parameter_(parameter) {}

  /// Where the first of the `moments` changes sign, or failing that, any of them.
  std::optional<Change> sign_change(const std::vector<Index>& moments) const {
    const double start = theta_(parameter_), step = first_steps(theta_)(parameter_);
    // It looks upwards, downwards, and ever closer to 0, where a scale or a rate may lie.
    const Point first = at(start);
    std::vector<Walk<Point>> walks{{first, step, 4}, {first, -step, 4}};
    if (start != 0) walks.emplace_back(first, -0.75 * start, 0.25);
    const auto within_domain = [&](double t) {
      const Point point = at(t);
      return point.errors.allFinite() ? std::optional(point) : std::nullopt;
    };
    std::optional<Change> fallback;
    for (std::size_t trial = 0; trial < kRungs * walks.size(); ++trial) {
      const auto stretch = walks[trial % walks.size()].step(within_domain);
      if (!stretch) continue;
      for (const Index moment : moments) {
        const bool preferred = moment == moments.front();
        if (fallback && !preferred) break;
        const std::optional<Change> found = bisect(*stretch, moment);
        if (found && preferred) return found;
        if (found) fallback = found;
      }
    }
    return fallback;
  }

 private:
  static constexpr std::size_t kRungs = 45;

  Point at(double t) const {
    Vector theta = theta_;
    theta(parameter_) = t;
    const Matrix scores = problem_.scores(theta);
    return {t, scores.colwise().sum(), scores.colwise().norm()};
  }

  std::optional<Change> bisect(Bracket<Point> bracket, Index moment) const {
    const Point &from = bracket.from, &to = bracket.to;
    const auto negative = [&](const Point& point) { return point.sums(moment) < 0; };
    const auto size = [&](const Point& point) { return std::abs(point.sums(moment)); };
    if (negative(from) == negative(to)) return std::nullopt;
    const double largest = std::max(size(from), size(to));
    for (int step = 0; step < 2 * kMostExpansions; ++step) {
      const Point middle = at(bracket.middle());
      if (!(size(middle) < kPole * largest)) return std::nullopt;  // a pole, not a root
      if (size(middle) < 0.1 * middle.errors(moment)) return Change{middle.t, moment};
      if (middle.t == from.t || middle.t == to.t) break;
      bracket.narrow(middle, negative(middle) == negative(from));
    }
    return Change{size(from) < size(to) ? from.t : to.t, moment};
  }

  const Problem& problem_;
  const Vector& theta_;
  Index parameter_;
};

}  // namespace

Vector cross_each_in_turn(const Problem& problem, Vector theta) {
  std::vector<Index> unused(problem.scores(theta).cols());
  std::iota(unused.begin(), unused.end(), 0);
  for (Index j = 0; j < theta.size(); ++j) {
    if (const auto change = Line(problem, theta, j).sign_change(unused)) {
      theta(j) = change->t;
      unused.erase(std::find(unused.begin(), unused.end(), change->moment));
    }
  }
  return theta;
}

Crossing::Crossing(std::shared_ptr<const Problem> problem, double start, double step,
                   VectorView hints)
    : problem_(std::move(problem)), hints_(hints.data(), hints.size()), scale_(step) {
  const Matrix scores = problem_->scores(Vector::Constant(1, start));
  units_ = scores.rows();
  const Value first{start, standardised_sum(scores)};
  if (std::isnan(first.z)) throw InputError("The moment is NaN or infinite at its start.");
  Walk<> walks[2] = {{first, -step, 2.5}, {first, step, 2.5}};
  const auto within_domain = [&](double t) {
    const double z = signed_root(t, false);
    return std::isnan(z) ? std::nullopt : std::optional(Value{t, z});
  };
  for (int trial = 0; trial < 2 * kMostExpansions; ++trial) {
    const auto stretch = walks[trial % 2].step(within_domain);
    if (!stretch || (stretch->from.z < 0) == (stretch->to.z < 0)) continue;
    auto [low, high] = *stretch;
    if (low.t > high.t) std::swap(low, high);
    orientation_ = high.z > low.z ? 1 : -1;
    scale_ = (high.t - low.t) / std::abs(high.z - low.z);
    estimate_ =
        refine({{low.t, orientation_ * low.z}, {high.t, orientation_ * high.z}}, -kRounding, false);
    // Towards a pole the scores grow without bound.
    const auto size_at = [&](double at) {
      return problem_->scores(Vector::Constant(1, at)).norm();
    };
    if (!problem_->equation().custom() ||
        size_at(estimate_) <= kPole * std::max(size_at(low.t), size_at(high.t)))
      return;
  }
  throw ConvergenceError("The sum of the scores never changes sign.");
}

/// Without the likelihood it is the sum over its standard error, which has the same sign.
double Crossing::signed_root(double t, bool by_likelihood) const {
  const Matrix scores = problem_->scores(Vector::Constant(1, t));
  if (by_likelihood) {
    const DualSolution dual = solve_dual(scores, {}, 1e-5);
    if (dual.status == DualStatus::not_finite) return kNaN;
    // The multiplier has the sum's sign, unless the sum was too small to take a step for.
    const double sign = dual.iterations > 0 ? dual.multiplier(0) : scores.sum();
    return std::copysign(std::sqrt(dual.statistic), orientation_ * sign);
  }
  return orientation_ * standardised_sum(scores);
}

/// The least t with z(t) >= level, between a value below the level and one at or above it.
double Crossing::refine(Bracket<> bracket, double level, bool by_likelihood) const {
  const Value &below = bracket.from, &above = bracket.to;
  const auto probe = [&](double t) {
    const double z = signed_root(t, by_likelihood);
    const bool high = std::isnan(z) ? std::isnan(above.z) : z >= level;
    bracket.narrow({t, z}, !high);
    return high;
  };
  // Interpolation, with a bisection whenever three steps have not cut the bracket to a third.
  double earlier = kInfinity;
  const auto share = [&](int step, double width) {
    const bool due = step % 3 == 0, slow = due && step > 0 && width > earlier / 3;
    if (due) earlier = width;
    const double linear = (level - below.z) / (above.z - below.z);
    return !slow && linear > 0 && linear < 1 ? linear : 0.5;
  };
  const auto at_most = [&](double t) { return count_at_most(hints_.data(), hints_.size(), t); };
  const auto is_hint = [&](double t) { return at_most(t) > at_most(next_below(t)); };
  for (int step = 0;; ++step) {
    const Index first = at_most(below.t), count = at_most(next_below(above.t)) - first;
    if (count <= 0) break;
    probe(hints_(first + Index(share(step, double(count)) * double(count))));
  }
  if (const double t = above.t; is_hint(t) && !probe(next_below(t))) return t;
  if (const double t = below.t; is_hint(t) && probe(next_above(t))) return t;
  const double resolution = 1e-10 * bracket.width();
  for (int step = 0; bracket.width() > resolution; ++step) {
    const double t = below.t + share(step, bracket.width()) * bracket.width();
    if (t <= below.t || t >= above.t || above.z - level < 1e-8) break;
    probe(t);
  }
  return above.t;
}

/// Goes out from the estimate, on the side of the level's sign, to where z last passes the level.
double Crossing::end_at(double level, double at_estimate) const {
  Value inside{estimate_, at_estimate};
  if (!accepts(inside.z, level)) {
    // The sum jumps past the level at the estimate itself.
    if (level > 0) return estimate_;
    inside = {next_above(estimate_), 0};
  }
  Walk<> walk(inside, 1.2 * level * scale_, 2);
  for (int trial = 0; trial < kMostExpansions; ++trial) {
    const auto [from, to] = *walk.step([&](double t) { return Value{t, signed_root(t, true)}; });
    if (accepts(to.z, level)) continue;
    const double end = refine(level < 0 ? Bracket<>{to, from} : Bracket<>{from, to}, level, true);
    const std::optional<Value> further = accepted_beyond(end, level);
    if (!further) return end;
    walk = Walk<>(*further, 0.1 * (end - estimate_), 2);
  }
  return std::copysign(kInfinity, level);
}

/// The sum is not quite monotone, so accepted values may lie a little beyond an end.
std::optional<Value> Crossing::accepted_beyond(double end, double level) const {
  // Its backward steps shrink as 1 / sqrt(units).
  const double doubtful = std::min(0.35, 15 / std::sqrt(double(units_)));
  Value last{end, level};
  for (int look = 0; look < kMostLooks && std::abs(last.z - level) < doubtful; ++look) {
    const double t = last.t + 0.05 * (end - estimate_);
    if (t == last.t) break;
    last = {t, signed_root(t, true)};
    if (accepts(last.z, level)) return last;
  }
  return std::nullopt;
}

std::pair<double, double> Crossing::roots_around(double t) const {
  return {signed_root(next_below(t), true), signed_root(next_above(t), true)};
}

std::pair<double, double> Crossing::interval(double level) const {
  const double at_estimate = signed_root(estimate_, true);
  double ends[2];
  parallel_for_if(problem_->equation().thread_safe(), 2, [&](Index side) {
    ends[side] = end_at(side == 0 ? -level : level, at_estimate);
  });
  return {std::min(ends[0], estimate_), ends[1]};
}

}  // namespace tlgee
