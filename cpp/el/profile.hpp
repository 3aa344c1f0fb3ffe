// The outer problem of empirical likelihood: theta-hat minimises l(theta), and a hypothesis is
// tested by minimising l over the parameters that it leaves free (Qin and Lawless, 1994).
#pragma once

#include <vector>

#include "el/coordinates.hpp"
#include "el/root.hpp"

namespace tlgee {

class Profile {
 public:
  /// Finds the estimate.
  Profile(std::shared_ptr<const Problem> problem, const Vector& start);

  const StandardizedCoordinates& coordinates() const { return coordinates_; }

  /// 2 l at the estimate: the over-identification statistic, or 0 when r = p.
  double minimum() const { return minimum_; }

  bool jumps() const { return jumps_; }

  /// Each unit's scores at the estimate.
  const Matrix& scores() const { return scores_; }

  /// What turns a unit's scores into its share of the error of theta-hat, r x p:
  /// -Omega^-1 Gamma (Gamma' Omega^-1 Gamma)^-1.
  Matrix gain() const;

  /// The least 2 l on the slice at t = 1, less the minimum.
  double statistic(const Slice& slice) const;

  /// For each column, a unit vector in the coordinates: how far along it the plane normal to it
  /// must move for that statistic to reach the critical value. It may be infinite.
  Vector distances_to(const Matrix& directions, const Vector& critical) const;

 private:
  class Path;

  std::vector<double> statistics(const std::vector<Path*>& paths) const;

  std::shared_ptr<const Problem> problem_;
  bool jumps_;
  StandardizedCoordinates coordinates_;
  Matrix scores_;      ///< At the estimate.
  Vector multiplier_;  ///< At the estimate.
  double minimum_ = 0;
};

}  // namespace tlgee
