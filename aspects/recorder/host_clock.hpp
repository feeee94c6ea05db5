// The time of the application's own code between two SDK calls, which is called a gap.
#pragma once

#include <cstdint>

namespace pimfast {

// Ends this thread's gap, and returns its length.
uint64_t end_gap_ns();
// Begins the next one. `simulator_is_busy` says that simulated work goes on beside it.
void begin_gap(bool simulator_is_busy = false);
// Takes some time of the recorder's own out of the present gap.
void shorten_gap(uint64_t own_ns);
// Adds host code from before a call that left no line.
void lengthen_gap(uint64_t earlier_ns);
// The processor time that this thread has used.
uint64_t thread_time_ns();

}  // namespace pimfast
