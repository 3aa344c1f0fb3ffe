#pragma once

#include <algorithm>
#include <vector>

#include "support/search.hpp"

namespace tlgee {

/// Sorted values that are searched very often. Even buckets point to the few values in each, so a
/// search is mostly one look-up.
class SortedTable {
 public:
  explicit SortedTable(std::vector<double> sorted);

  Index count_at_most(double value) const {
    const Index place = bucket(value), first = starts_[place], count = starts_[place + 1] - first;
    const double* near = values_.data() + first;
    if (count > kWindow || !(value < kInfinity))
      return first + tlgee::count_at_most(near, count, value);
    Index below = first;
    for (Index k = 0; k < kWindow; ++k) below += near[k] <= value;
    return below;
  }

  double operator[](Index k) const { return values_[k]; }

 private:
  static constexpr Index kWindow = 4;

  Index bucket(double value) const {
    const double position = (value - origin_) * per_unit_;
    return Index(std::min(last_, position > 0 ? position : 0.0));
  }

  std::vector<double> values_;  ///< With a window of infinities after them.
  std::vector<std::int32_t> starts_;
  double origin_ = 0, per_unit_ = 1, last_;
};

}  // namespace tlgee
