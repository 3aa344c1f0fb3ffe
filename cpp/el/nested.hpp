// The sure way to the least 2 l on a slice: a descent in theta that solves the dual at each trial.
#pragma once

#include <optional>
#include <vector>

#include "el/coordinates.hpp"
#include "el/dual.hpp"
#include "el/problem.hpp"

namespace tlgee {

/// One serves a run of nearby slices with the same normals, and keeps its Jacobian between them.
class NestedSearch {
 public:
  NestedSearch(const Problem& problem, const StandardizedCoordinates& coordinates, bool jumps,
               const Matrix& normals);

  /// The statistic is infinite if the start lies outside the convex hull.
  Point minimise(const Point& start);

  /// The same for searches of one problem, in step, so that they share passes over the rows.
  static std::vector<Point> minimise_together(const std::vector<NestedSearch*>& searches,
                                              std::vector<Point> starts);

 private:
  struct Iterate {
    Vector position;
    DualSolution dual;
    Vector gradient, step, last_step;
    double decrement = 0, length = 1;  ///< Of the step, and the share of it that is on trial.
    int iteration = 0;
    Matrix hessian;

    Point point(double decrement) const;
  };

  void update_model(Iterate& at);
  std::optional<Point> choose_step(Iterate& at);
  std::optional<Point> record(Iterate& at, const Vector& position, DualSolution trial);
  Point next_trial(const Iterate& at) const;
  std::vector<DualSolution> solve(const std::vector<Point>& trials) const;
  bool refresh_jacobian(const Vector& position, const Vector& weights, double within);

  const Problem& problem_;
  const StandardizedCoordinates& coordinates_;
  const bool jumps_;
  /// With no normals it seeks the estimate, whose place counts as well as its statistic.
  const bool precise_;
  Matrix free_;      ///< Orthonormal directions along the slice.
  Matrix jacobian_;  ///< Along those, under the EL weights at `jacobian_position_`.
  Vector jacobian_position_;
};

}  // namespace tlgee
