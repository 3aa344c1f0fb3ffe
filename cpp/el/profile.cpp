#include "el/profile.hpp"

#include <cmath>
#include <deque>

#include "el/chord.hpp"
#include "el/nested.hpp"
#include "support/bracket.hpp"
#include "support/parallel.hpp"
#include "support/products.hpp"

namespace tlgee {
namespace {

constexpr int kMostSecantSteps = 300, kMostRetries = 8;
// An interval that reaches this many standard errors has no end.
constexpr double kUnbounded = 1e7;
// Ends that are sought in step, so that one pass over the rows serves them all.
constexpr Index kBatch = 24;

/// Secant steps on the root of the statistic, which is nearly linear in t, kept inside a bracket.
class EndSearch {
 public:
  EndSearch(double critical, bool rough) : level_(std::sqrt(critical)), rough_(rough) {}

  /// The next trial, and at last the end.
  double t() const { return t_; }
  bool done() const { return done_; }

  void record(double statistic) {
    if (++iteration_ > kMostSecantSteps) {
      throw ConvergenceError("The search for the end of an interval did not converge.");
    }
    const double root = std::sqrt(statistic), tolerance = rough_ ? 5e-3 : 1e-7;
    const double miss = std::abs(root - level_);
    if (miss < tolerance) return finish(t_);
    bracket_.narrow({t_, root}, root < level_);
    const double inside = bracket_.from.t, outside = bracket_.to.t;
    if (leaps() && ++retries_ <= kMostRetries) {
      t_ = outside;
      bracket_.to.t = kInfinity;
      last_ = {0, 0};
      return;
    }
    if (outside - inside < tolerance * inside || outside < 1e-12) return finish(outside);
    if (inside > kUnbounded) return finish(kInfinity);
    const double next = t_ + (level_ - root) * (t_ - last_.t) / (root - last_.z);
    const bool bracketed = next > inside && next < outside;
    // A secant step errs by about the product of the last two misses.
    const bool final = miss < 1e-4 && miss * std::abs(last_.z - level_) < 1e-6;
    if (final && bracketed && std::abs(next - t_) < 1e-3 * t_) return finish(next);
    if (root < kInfinity) last_ = {t_, root};
    if (outside == kInfinity) {
      t_ = next > t_ ? std::min(next, 4 * t_) : 2 * t_;
    } else {
      t_ = bracketed && iteration_ % 6 != 0 ? next : bracket_.middle();
    }
  }

 private:
  void finish(double end) { t_ = end, done_ = true; }

  /// A smooth statistic does not leap across a short bracket. The value outside came from a start
  /// so poor that it found a false minimum, and is worth another try from the solution inside.
  bool leaps() const {
    return !rough_ && bracket_.width() < 0.02 * bracket_.from.t &&
           bracket_.to.z - bracket_.from.z > level_ / 4;
  }

  double level_;
  bool rough_, done_ = false;
  double t_ = level_;
  Bracket<> bracket_{{0, 0}, {kInfinity, kInfinity}};  ///< From inside the interval to outside.
  Value last_{0, 0};
  int iteration_ = 0, retries_ = 0;
};

}  // namespace

/// The way out along a slice. Each t starts from the last solution, scaled.
class Profile::Path {
 public:
  Path(const Profile& profile, Slice own) : slice(std::move(own)), profile_(profile) { forget(); }

  /// A rough l is always met from the same start, so that a test and an interval agree.
  void aim_at(double t) {
    goal_ = t;
    if (profile_.jumps_) forget();
  }

  bool suits_chords() const { return !nested_; }
  NestedSearch& nested() {
    if (!nested_)
      nested_.emplace(*profile_.problem_, profile_.coordinates_, profile_.jumps_, slice.normals);
    return *nested_;
  }

  Point start() const { return start_at(goal_); }

  /// The statistic at the goal, given what chords made of the start. A start outside the convex
  /// hull is approached in shorter strides.
  double finish(Point point) {
    double t = goal_;
    for (int trial = 0; trial < 12; ++trial) {
      if (trial > 0 || std::isnan(point.statistic)) point = nested().minimise(start_at(t));
      if (point.statistic < kInfinity) {
        const double statistic = std::max(0.0, point.statistic - profile_.minimum_);
        if (t == goal_ && statistic > useful_below) return statistic;
        solved_ = t;
        rates_ = {point.position / t, (point.multiplier - profile_.multiplier_) / t};
        if (t == goal_) return statistic;
        t = goal_;
      } else if (slice.freedom() == 0) {
        break;
      } else {
        t = (solved_ + t) / 2;
      }
    }
    return kInfinity;
  }

  const Slice slice;
  /// A solution with a larger statistic is too far out to start the next from.
  double useful_below = kInfinity;

 private:
  void forget() {
    solved_ = 0;
    rates_ = {slice.shift, profile_.coordinates_.multiplier(slice.shift)};
  }

  Point start_at(double t) const {
    return {t * rates_.position, profile_.multiplier_ + t * rates_.multiplier};
  }

  const Profile& profile_;
  double goal_ = 1, solved_ = 0;
  Point rates_;  ///< The last solution's change for each unit of t.
  std::optional<NestedSearch> nested_;
};

Profile::Profile(std::shared_ptr<const Problem> problem, const Vector& start)
    : problem_(std::move(problem)) {
  Root root = find_root(*problem_, start);
  require_regular(*problem_, root);
  jumps_ = root.jumps;
  coordinates_ = StandardizedCoordinates(root.theta, root.jacobian, root.second_moments);
  scores_ = std::move(root.scores);
  multiplier_ = Vector::Zero(scores_.cols());
  if (scores_.cols() == start.size()) return;
  const Point best = NestedSearch(*problem_, coordinates_, jumps_, Matrix(start.size(), 0))
                         .minimise({Vector::Zero(start.size()), multiplier_});
  if (best.statistic == kInfinity) {
    throw ConvergenceError("No weights on the data satisfy all the moments at once.");
  }
  const Vector theta = coordinates_.theta(best.position);
  scores_ = problem_->scores(theta);
  coordinates_ = StandardizedCoordinates(theta, root.jacobian, gram(scores_));
  multiplier_ = best.multiplier;
  minimum_ = best.statistic;
}

Matrix Profile::gain() const {
  return -multiply(coordinates_.metric.unwhiten(coordinates_.slope), coordinates_.axes.transpose());
}

std::vector<double> Profile::statistics(const std::vector<Path*>& paths) const {
  std::vector<const Slice*> slices;
  std::vector<NestedSearch*> searches;
  std::vector<Point> points;
  std::vector<Index> places(paths.size(), -1);
  for (std::size_t k = 0; k < paths.size() && problem_->index_equation(); ++k) {
    if (!jumps_ && !paths[k]->suits_chords()) continue;
    if (jumps_) searches.push_back(&paths[k]->nested());
    places[k] = Index(points.size());
    slices.push_back(&paths[k]->slice);
    points.push_back(paths[k]->start());
  }
  if (jumps_) {
    points = NestedSearch::minimise_together(searches, std::move(points));
  } else if (!points.empty()) {
    solve_by_chords(*problem_, coordinates_, 1e-8, slices, points);
  }

  std::vector<double> result(paths.size());
  std::vector<Index> unsolved;
  for (std::size_t k = 0; k < paths.size(); ++k) {
    if (places[k] >= 0 && !std::isnan(points[places[k]].statistic)) {
      result[k] = paths[k]->finish(points[places[k]]);
    } else {
      unsolved.push_back(Index(k));
    }
  }
  parallel_for_if(problem_->equation().thread_safe(), Index(unsolved.size()),
                  [&](Index k) { result[unsolved[k]] = paths[unsolved[k]]->finish({}); });
  return result;
}

double Profile::statistic(const Slice& slice) const {
  Path path(*this, slice);
  return statistics({&path})[0];
}

Vector Profile::distances_to(const Matrix& directions, const Vector& critical) const {
  Vector ends(critical.size());
  const Index batches = ceil_div(ends.size(), kBatch);
  parallel_for_if(problem_->equation().thread_safe(), batches, [&](Index batch) {
    const Index first = batch * ends.size() / batches, last = (batch + 1) * ends.size() / batches;
    std::deque<Path> paths;
    std::vector<EndSearch> searches;
    for (Index k = first; k < last; ++k) {
      paths.emplace_back(*this, Slice{directions.col(k), directions.col(k)});
      paths.back().useful_below = 2 * critical(k);
      searches.emplace_back(critical(k), jumps_);
    }
    for (;;) {
      std::vector<Path*> open;
      for (std::size_t k = 0; k < paths.size(); ++k) {
        if (!searches[k].done()) open.emplace_back(&paths[k])->aim_at(searches[k].t());
      }
      if (open.empty()) break;
      const std::vector<double> found = statistics(open);
      auto next = found.begin();
      for (EndSearch& search : searches) {
        if (!search.done()) search.record(*next++);
      }
    }
    for (Index k = first; k < last; ++k) ends(k) = searches[k - first].t();
  });
  return ends;
}

}  // namespace tlgee
