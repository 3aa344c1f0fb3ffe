// The one parallel loop. Work is cut into pieces by the size of the problem alone, and sums add
// the pieces in order, so the number of threads cannot change a result.
#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "support/types.hpp"

namespace tlgee {

/// Sets the function that the calling thread runs every 50 ms during long work. It cancels the
/// work by throwing.
void set_interrupt_check(void (*check)());

/// Throws if the work has been cancelled. Long serial loops call it; parallel_for does so itself.
void poll_interrupt();

int thread_count();
void set_thread_count(int count);

/// A limit on thread_count() for every thread of the process.
void set_thread_quota(int count);

/// Releases the thread pool before each fork, since a child that inherits one hangs.
void make_fork_safe();

/// Runs body(0), ..., body(count - 1) and rethrows the first exception. A nested loop shares its
/// work with any thread that the outer loop has left idle.
void parallel_for(Index count, const std::function<void(Index)>& body);

/// The same, but on the calling thread alone unless `shared`.
void parallel_for_if(bool shared, Index count, const std::function<void(Index)>& body);

/// The rows begin, ..., begin + size - 1.
struct Block {
  Index begin, size;
  Index end() const { return begin + size; }
};

/// Calls body on consecutive pieces of the block, serially.
template <class Body>
void for_tiles(Block block, Index tile, Body&& body) {
  for (Index begin = block.begin; begin < block.end(); begin += tile) {
    body(Block{begin, std::min(tile, block.end() - begin)});
  }
}

template <class Body>
void for_blocks(Index rows, Index size, Body&& body) {
  parallel_for(ceil_div(rows, size),
               [&](Index k) { body(Block{k * size, std::min(size, rows - k * size)}); });
}

/// Returns the sum of body(block) over at most 64 blocks, each a multiple of `grain` rows.
template <class Body>
auto sum_blocks(Index rows, Index grain, Body&& body) {
  if (rows <= grain) return body(Block{0, rows});
  const Index size = grain * ceil_div(rows, 64 * grain);
  std::vector<decltype(body(Block{}))> parts(ceil_div(rows, size));
  for_blocks(rows, size, [&](Block block) { parts[block.begin / size] = body(block); });
  for (std::size_t k = 1; k < parts.size(); ++k) parts[0] += parts[k];
  return std::move(parts[0]);
}

}  // namespace tlgee
