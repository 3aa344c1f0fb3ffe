// A counter-based generator: each number is a hash of a key and a counter, so any thread can replay
// any draw. The hash is the finaliser of SplitMix64 (Steele, Lea and Flood, 2014).
#pragma once

#include <cstdint>

namespace tlgee {

class Random {
 public:
  explicit Random(std::uint64_t seed) : key_(mix(seed)) {}

  /// An independent generator for a stream, a repeat or a row.
  Random child(std::uint64_t index) const { return Random(~bits(index)); }

  std::uint64_t bits(std::uint64_t counter) const {
    return mix(key_ + (counter + 1) * 0x9e3779b97f4a7c15ULL);
  }

  /// Uniform on the open interval (0, 1).
  double uniform(std::uint64_t counter) const {
    return (static_cast<double>(bits(counter) >> 12) + 0.5) * 0x1p-52;
  }

 private:
  static std::uint64_t mix(std::uint64_t z) {
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9ULL;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebULL;
    return z ^ (z >> 31);
  }

  std::uint64_t key_;
};

}  // namespace tlgee
