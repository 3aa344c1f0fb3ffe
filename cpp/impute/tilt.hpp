// A law on a few nodes, reweighted by exp(strength * s(y)).
#pragma once

#include "support/types.hpp"

namespace tlgee {

/// A line for each row and a column for each node; or one line that all rows share.
using NodeTable = Eigen::Ref<const RowMajor<double>>;

struct Tilted {
  Vector log_normaliser;       ///< log E exp(strength * s).
  Vector shift;                ///< How far the tilt moves the mean.
  Matrix beyond;               ///< The chance that strength * s exceeds `edge`: before, and after.
  RowMajor<float> cumulative;  ///< The tilted distribution function; empty unless asked for.
};

Tilted tilt(NodeTable outcomes, NodeTable chances, NodeTable s, double strength, double edge,
            bool with_law);

}  // namespace tlgee
