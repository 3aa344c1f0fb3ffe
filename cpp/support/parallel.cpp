#include "support/parallel.hpp"

#include <omp.h>

#include <atomic>
#include <chrono>
#include <exception>
#include <mutex>
#include <thread>

#ifndef _WIN32
#include <pthread.h>
#endif

namespace tlgee {
namespace {

using Clock = std::chrono::steady_clock;

/// Unwinds a thread after another has failed.
struct Abandoned {};

struct Loop {
  const std::function<void(Index)>& body;
  const Index count;
  std::atomic<Index> next;
  std::atomic<int> helpers{0};
};

/// The threads of one outermost loop. They share nested loops themselves instead of through OpenMP
/// tasks, because a thread that waits inside OpenMP cannot look for an interrupt.
class Team {
 public:
  bool failed() const { return failed_; }
  void rethrow() const { std::rethrow_exception(first_error_); }

  /// Runs piece `first` of the loop, and then whichever are next.
  void drain(Loop& loop, Index first) {
    guarded([&] {
      for (Index k = first; k < loop.count; k = loop.next++) {
        poll_interrupt();
        loop.body(k);
      }
    });
  }

  void run_nested(Loop& loop) {
    update([&] { open_.push_back(&loop); });
    drain(loop, loop.next++);
    update([&] { open_.erase(std::find(open_.begin(), open_.end(), &loop)); });
    wait_for(loop.helpers, false);
    if (failed()) throw Abandoned{};
  }

  /// Waits until `busy` is 0. A long wait sleeps instead of spinning.
  void wait_for(const std::atomic<int>& busy, bool helping) {
    for (int spins = 0; busy > 0; ++spins) {
      if (Loop* loop = helping && open_count_ > 0 ? join() : nullptr) {
        drain(*loop, loop->next++);
        --loop->helpers;
        spins = 0;
      } else if (spins > kSpins) {
        if (!failed()) guarded(poll_interrupt);
        const bool brief = spins < kSpins + kYields;
        brief ? std::this_thread::yield() : std::this_thread::sleep_for(kNap);
      }
    }
  }

 private:
  static constexpr int kSpins = 10000, kYields = 5000;
  static constexpr std::chrono::microseconds kNap{50};

  template <class Work>
  void guarded(Work&& work) {
    try {
      work();
    } catch (...) {
      if (!failed_.exchange(true)) first_error_ = std::current_exception();
    }
  }

  template <class Change>
  void update(Change&& change) {
    const std::lock_guard lock(mutex_);
    change();
    open_count_ = open_.size();
  }

  Loop* join() {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock || failed()) return nullptr;
    for (Loop* loop : open_) {
      if (loop->next >= loop->count) continue;
      ++loop->helpers;
      return loop;
    }
    return nullptr;
  }

  std::atomic<bool> failed_{false};
  std::exception_ptr first_error_;
  std::mutex mutex_;
  std::vector<Loop*> open_;
  std::atomic<std::size_t> open_count_{0};
};

/// When other programs hold the cores, OpenMP spins for a whole time slice at each end of a loop,
/// and a call takes ten times as long as on one thread. So each such stall is a debt that time
/// repays, and the larger the debt, the fewer threads a loop gets.
class Stalls {
 public:
  int affordable(int threads) const {
    const auto debt = repaid_.load(std::memory_order_relaxed) - Clock::now();
    return debt.count() <= 0 ? threads
                             : std::max(1, threads >> std::min<int>(1 + debt / kHalving, 30));
  }

  void record(Clock::time_point from, Clock::time_point to, int threads) {
    if (to - from < kOrdinary + threads * kWaking) return;
    repaid_ = std::max(repaid_.load(), to - kPrice * kForgiven) +
              kPrice * std::min<Clock::duration>(to - from, kLongest);
  }

 private:
  static constexpr std::chrono::microseconds kOrdinary{700}, kWaking{20};
  static constexpr std::chrono::milliseconds kForgiven{6}, kLongest{8}, kHalving{150};
  static constexpr int kPrice = 40;

  std::atomic<Clock::time_point> repaid_{};
} stalls;

thread_local Team* current_team = nullptr;
std::atomic<int> thread_quota{std::numeric_limits<int>::max()};
void (*interrupt_check)() = nullptr;

}  // namespace

void set_interrupt_check(void (*check)()) { interrupt_check = check; }

void poll_interrupt() {
  if (current_team && current_team->failed()) throw Abandoned{};
  if (!interrupt_check || (current_team && omp_get_thread_num() != 0)) return;
  thread_local Clock::time_point due;
  const auto now = Clock::now();
  if (now < due) return;
  due = now + std::chrono::milliseconds(50);
  interrupt_check();
}

int thread_count() { return std::min(omp_get_max_threads(), thread_quota.load()); }

void set_thread_quota(int count) { thread_quota = count; }

void set_thread_count(int count) { omp_set_num_threads(count); }

void make_fork_safe() {
#ifndef _WIN32
  pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
#endif
}

void parallel_for(Index count, const std::function<void(Index)>& body) {
  parallel_for_if(true, count, body);
}

void parallel_for_if(bool shared, Index count, const std::function<void(Index)>& body) {
  Index first = 0;
  int planned = 1;
  for (; first < count; ++first) {
    if (shared && first + 1 < count)
      planned = current_team ? omp_get_num_threads() : thread_count();
    if (planned > 1 && !current_team) planned = stalls.affordable(planned);
    if (planned > 1) break;
    poll_interrupt();
    body(first);
  }
  if (first == count) return;
  if (current_team) {
    Loop loop{body, count, {0}};
    return current_team->run_nested(loop);
  }
  // Each thread starts on the piece with its own number, so repeated loops find their data cached.
  Loop loop{body, count, {first + planned}, {planned}};
  Team team;
  const Clock::time_point opened = Clock::now();
  Clock::time_point finished;
#pragma omp parallel num_threads(planned)
  {
    if (omp_get_thread_num() + 1 == omp_get_num_threads())
      stalls.record(opened, Clock::now(), planned);
    current_team = &team;
    // OpenMP may grant fewer threads than were asked for.
    for (int place = omp_get_thread_num(); place < planned; place += omp_get_num_threads()) {
      team.drain(loop, first + place);
      --loop.helpers;
    }
    team.wait_for(loop.helpers, true);
    current_team = nullptr;
    if (omp_get_thread_num() == 0) finished = Clock::now();
  }
  stalls.record(finished, Clock::now(), planned);
  if (team.failed()) team.rethrow();
}

}  // namespace tlgee
