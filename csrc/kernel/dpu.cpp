#include "kernel/dpu.hpp"

#include <algorithm>
#include <bit>
#include <limits>

namespace pimfast::kernel {

Dpu::Dpu(const DpuDescription& description, std::uint32_t tasklets)
    : description_(description), tasklets_(tasklets) {
  run_.tasklets = tasklets;
}

void Dpu::add(std::uint32_t tasklet, const pimfast_dpu_event& event) {
  tasklets_.at(tasklet).events.push_back(event);
}

void Dpu::advance() {
  while (step()) {
  }
}

bool Dpu::finished() const {
  return std::ranges::all_of(tasklets_, [](auto& t) { return t.state == State::kEnded; });
}

// Moves on to the next event, unless a running tasklet has yet to report its own.
bool Dpu::step() {
  constexpr double kNever = std::numeric_limits<double>::infinity();
  Tasklet *arriving = nullptr, *returning = nullptr;
  double fewest_slots = kNever, first_dma_end = kNever;
  int running = 0, spinning = 0;
  for (Tasklet& tasklet : tasklets_) {
    if (tasklet.state == State::kRunning) {
      if (tasklet.events.empty()) return false;
      ++running;
      const double slots = tasklet.events.front().slots - tasklet.issued;
      if (slots < fewest_slots) fewest_slots = slots, arriving = &tasklet;
    } else if (tasklet.state == State::kTransferring && tasklet.dma_end < first_dma_end) {
      first_dma_end = tasklet.dma_end, returning = &tasklet;
    }
    spinning += tasklet.state == State::kSpinning;
  }
  if (!arriving && !returning) return false;

  const double interval = std::max<double>(description_.tasklet_interval, running + spinning);
  const double arrival = run_.cycles + fewest_slots * interval;
  const double now = std::min(arrival, first_dma_end);
  const double slots = (now - run_.cycles) / interval;
  for (Tasklet& tasklet : tasklets_) {
    if (tasklet.state == State::kRunning) tasklet.issued += slots;
  }
  run_.spin_slots += spinning * slots;
  run_.cycles = now;
  if (first_dma_end <= arrival) {
    returning->state = State::kRunning;
  } else {
    const pimfast_dpu_event event = arriving->events.front();
    arriving->events.pop_front();
    handle(*arriving, event);
  }
  return true;
}

void Dpu::handle(Tasklet& tasklet, const pimfast_dpu_event& event) {
  tasklet.issued = 0;
  tasklet.own_cycles += event.slots * description_.tasklet_interval;
  switch (event.kind) {
    case PIMFAST_DPU_READ:
      return transfer(tasklet, description_.read_cycles, event.amount);
    case PIMFAST_DPU_WRITE:
      return transfer(tasklet, description_.write_cycles, event.amount);
    case PIMFAST_DPU_MEET:
      return gather(meetings_[event.object], tasklet, event.amount);
    case PIMFAST_DPU_LOCK:
      meetings_[event.object].held_cycles -= tasklet.own_cycles;
      return acquire(meetings_[event.object], tasklet, 1, State::kSpinning);
    case PIMFAST_DPU_UNLOCK: {
      Meeting& mutex = meetings_[event.object];
      mutex.held_cycles += tasklet.own_cycles;
      run_.mutex_cycles = std::max(run_.mutex_cycles, mutex.held_cycles);
      return release(mutex);
    }
    case PIMFAST_DPU_TAKE:
      return acquire(meetings_[event.object], tasklet, event.amount, State::kAsleep);
    case PIMFAST_DPU_GIVE:
      return release(meetings_[event.object]);
    case PIMFAST_DPU_STOP:
      tasklet.state = State::kEnded;
      run_.slowest_tasklet_cycles = std::max(run_.slowest_tasklet_cycles, tasklet.own_cycles);
      if (finished()) end_phase();
      return;
  }
}

void Dpu::transfer(Tasklet& tasklet, double setup_cycles, std::uint32_t bytes) {
  const double cycles = setup_cycles + bytes * description_.cycles_per_byte;
  tasklet.dma_end = dma_free_ = std::max(dma_free_, run_.cycles) + cycles;
  tasklet.state = State::kTransferring;
  tasklet.own_cycles += cycles;
  run_.dma_cycles += cycles;
  ++run_.transfers_by_bytes[bytes];
}

void Dpu::acquire(Meeting& meeting, Tasklet& tasklet, std::int64_t capacity, State waiting) {
  if (meeting.taken++ < capacity) return;
  tasklet.state = waiting;
  meeting.waiting.push_back(&tasklet);
}

void Dpu::release(Meeting& meeting) {
  --meeting.taken;
  if (meeting.waiting.empty()) return;
  meeting.waiting.front()->state = State::kRunning;
  meeting.waiting.pop_front();
}

void Dpu::gather(Meeting& meeting, Tasklet& tasklet, std::size_t participants) {
  tasklet.state = State::kAsleep;
  meeting.waiting.push_back(&tasklet);
  if (meeting.waiting.size() < participants) return;
  for (Tasklet* waiter : meeting.waiting) waiter->state = State::kRunning;
  meeting.waiting.clear();
  if (participants == tasklets_.size()) end_phase();
}

void Dpu::end_phase() {
  double longest = 0;
  for (Tasklet& tasklet : tasklets_) {
    longest = std::max(longest, tasklet.own_cycles - tasklet.own_cycles_at_barrier);
    tasklet.own_cycles_at_barrier = tasklet.own_cycles;
  }
  run_.critical_cycles += longest;
}

namespace {

template <class Record>
Record take(LogReader& log) {
  std::array<std::uint64_t, sizeof(Record) / 8> words;
  for (auto& word : words) word = log.take();
  return std::bit_cast<Record>(words);
}

// The simulator may run several DPUs at a time, each in a process of its own.
class LaunchReader {
 public:
  LaunchReader(const DpuDescription& description, LogReader& log)
      : description_(description), log_(log) {}

  Launches run() {
    try {
      while (true) read(take<pimfast_dpu_packet>(log_));
    } catch (const EndOfLog&) {
    }
    launches_.complete &= running_.empty();
    return launches_;
  }

 private:
  void read(const pimfast_dpu_packet& packet) {
    Launch& launch = launches_.by_serial[{packet.host, packet.serial}];
    launch.bound_cycles = std::max(launch.bound_cycles, packet.bound_cycles);
    if (packet.tasklets == 0) return;
    launch.scheduled_bound_cycles = std::max(launch.scheduled_bound_cycles, packet.bound_cycles);
    const auto key = std::pair{packet.process, packet.serial};
    Dpu& dpu = running_.try_emplace(key, description_, packet.tasklets).first->second;
    for (std::size_t i = 0; i < PIMFAST_TALLIES; ++i) dpu.run().tallies[i] += packet.tallies[i];
    for (std::uint32_t i = 0; i < packet.n_events; ++i) {
      dpu.add(packet.tasklet, take<pimfast_dpu_event>(log_));
    }
    dpu.advance();
    if (!dpu.finished()) return;
    if (dpu.run().cycles >= launch.slowest.cycles) launch.slowest = dpu.run();
    running_.erase(key);
  }

  const DpuDescription& description_;
  LogReader& log_;
  std::map<std::pair<std::uint32_t, std::uint32_t>, Dpu> running_;
  Launches launches_;
};

}  // namespace

Launches schedule_launches(const DpuDescription& description, LogReader& log) {
  return LaunchReader(description, log).run();
}

}  // namespace pimfast::kernel
