#pragma once

#include "support/types.hpp"

namespace tlgee {

/// Eigen's portable vector registers, for loops that its expressions cannot keep in registers.
namespace simd = Eigen::internal;

template <class Scalar>
using Packet = typename simd::packet_traits<Scalar>::type;

template <class Scalar>
inline constexpr int kLanes = simd::packet_traits<Scalar>::size;

}  // namespace tlgee
