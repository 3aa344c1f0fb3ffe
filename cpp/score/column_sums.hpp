// Sums over the rows' shares of an estimate's error, from which inference judges how many rows the
// estimate rests on. Each column is one parameter's.
#pragma once

#include "support/types.hpp"

namespace tlgee {

/// Six lines: the largest size; then, in units of it, the sums of the positive parts, the negative
/// parts, the squares of each of those, and the fourth powers.
Matrix power_sums(MatrixView values);

}  // namespace tlgee
