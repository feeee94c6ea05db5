#include "host_clock.hpp"

#include <time.h>

#include <algorithm>
#include <atomic>

#include "log.hpp"
#include "process.hpp"

namespace pimfast {
namespace {

struct Gap {
  uint64_t start_ns = 0, thread_start_ns = 0, recorder_ns = 0;
  // The number of gaps that had ended, on any thread, when this one began.
  uint64_t n_earlier = 0;
  bool shares_processors = false;
  uint64_t earlier_ns = 0;
};

thread_local Gap gap;
std::atomic<uint64_t> n_ended = 0, n_begun = 0;

}  // namespace

uint64_t thread_time_ns() {
  timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * uint64_t{1'000'000'000} + time.tv_nsec;
}

// The wall clock also covers waiting for files and for the application's other threads. But while
// the SDK works, it would count the simulator's share of the processors, or another thread's call.
uint64_t end_gap_ns() {
  const uint64_t n_earlier = n_ended++;
  if (n_earlier == 0) {
    const uint64_t since_start_ns = time_since_last_line_ns();
    describe_process();
    return since_start_ns;
  }
  const bool was_alone = gap.start_ns && !gap.shares_processors && n_earlier == gap.n_earlier;
  const uint64_t length_ns =
      was_alone ? now_ns() - gap.start_ns : thread_time_ns() - gap.thread_start_ns;
  return gap.earlier_ns + length_ns - std::min(gap.recorder_ns, length_ns);
}

void begin_gap(bool simulator_is_busy) {
  const uint64_t n_returned = ++n_begun, n_entered = n_ended;
  gap = {0, thread_time_ns(), 0, n_entered, simulator_is_busy || n_entered > n_returned};
  gap.start_ns = now_ns();
}

void lengthen_gap(uint64_t earlier_ns) { gap.earlier_ns += earlier_ns; }

void shorten_gap(uint64_t own_ns) { gap.recorder_ns += own_ns; }

}  // namespace pimfast
