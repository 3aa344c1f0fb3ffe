#pragma once

#include "support/types.hpp"

namespace tlgee {

/// How many of the sorted values are at most `value`. It has no branch on the data, so the
/// processor overlaps the searches of successive rows.
template <class Scalar, class Value>
Index count_at_most(const Scalar* sorted, Index size, Value value) {
  if (size == 0) return 0;
  const Scalar* base = sorted;
  for (; size > 1; size -= size / 2) base += (base[size / 2 - 1] <= value) * (size / 2);
  return base - sorted + (*base <= value);
}

}  // namespace tlgee
