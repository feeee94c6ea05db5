// Schedules the tasklets of one DPU on its pipeline and its DMA engine.
//
// The pipeline issues one instruction a cycle, and a tasklet at most one in `tasklet_interval`
// cycles. All running tasklets thus advance alike, so time can jump from one event to the next.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <utility>
#include <vector>

#include "kernel/log_reader.hpp"
#include "log_format.h"

namespace pimfast::kernel {

struct DpuDescription {
  double tasklet_interval;
  double read_cycles;
  double write_cycles;
  double cycles_per_byte;
};

struct DpuRun {
  double cycles = 0;
  double dma_cycles = 0;
  double slowest_tasklet_cycles = 0;  // Its instructions and its DMA, if it never had to wait.
  // The same of the slowest tasklet between each two barriers that all take part in, added up.
  double critical_cycles = 0;
  double mutex_cycles = 0;  // The same of all that is done under the busiest mutex.
  double spin_slots = 0;    // Issued by tasklets that wait for a mutex.
  std::map<std::uint32_t, std::uint64_t> transfers_by_bytes;
  std::uint32_t tasklets = 0;
  std::array<std::uint64_t, PIMFAST_TALLIES> tallies{};
};

class Dpu {
 public:
  Dpu(const DpuDescription& description, std::uint32_t tasklets);

  // Tasklets may report in any interleaving. An event is kept until the schedule reaches it.
  void add(std::uint32_t tasklet, const pimfast_dpu_event& event);
  void advance();
  bool finished() const;
  DpuRun& run() { return run_; }

 private:
  enum class State { kRunning, kTransferring, kSpinning, kAsleep, kEnded };

  struct Tasklet {
    std::deque<pimfast_dpu_event> events;
    State state = State::kRunning;
    double issued = 0;  // Of the slots before its next event.
    double dma_end = 0;
    double own_cycles = 0, own_cycles_at_barrier = 0;
  };

  // A mutex, a semaphore, a barrier or a handshake.
  struct Meeting {
    std::deque<Tasklet*> waiting;
    std::int64_t taken = 0;
    double held_cycles = 0;
  };

  bool step();
  void handle(Tasklet& tasklet, const pimfast_dpu_event& event);
  void transfer(Tasklet& tasklet, double setup_cycles, std::uint32_t bytes);
  static void acquire(Meeting& meeting, Tasklet& tasklet, std::int64_t capacity, State waiting);
  static void release(Meeting& meeting);
  void end_phase();
  void gather(Meeting& meeting, Tasklet& tasklet, std::size_t participants);

  DpuDescription description_;
  std::vector<Tasklet> tasklets_;
  std::map<std::uint64_t, Meeting> meetings_;
  double dma_free_ = 0;
  DpuRun run_;
};

struct Launch {
  // Of all its DPUs, and of those that were scheduled.
  double bound_cycles = 0, scheduled_bound_cycles = 0;
  DpuRun slowest;
};

struct Launches {
  // By the id of the host's process, and then by the number of its earlier launches.
  std::map<std::pair<std::uint32_t, std::uint32_t>, Launch> by_serial;

  bool complete = true;  // Every DPU that began has ended.
};

Launches schedule_launches(const DpuDescription& description, LogReader& log);

}  // namespace pimfast::kernel
