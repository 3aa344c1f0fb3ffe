#include "support/sorted_table.hpp"

#include <cmath>
#include <numeric>

namespace tlgee {

SortedTable::SortedTable(std::vector<double> values)
    : values_(std::move(values)),
      starts_(2 * values_.size() + 2),
      last_(2 * double(values_.size())) {
  const auto size = static_cast<Index>(values_.size());
  values_.resize(size + kWindow, kInfinity);
  const double* sorted = values_.data();
  if (size == 0) return;
  // Outliers go to the end buckets, instead of stretching all the others.
  const double low = sorted[size / 100], high = sorted[size - 1 - size / 100];
  origin_ = std::max(sorted[0], low - (high - low) / 2);
  const double range = std::min(sorted[size - 1], high + (high - low) / 2) - origin_;
  if (std::isnormal(last_ / range)) per_unit_ = last_ / range;
  for (Index k = 0; k < size; ++k) ++starts_[bucket(sorted[k]) + 1];
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
}

}  // namespace tlgee
