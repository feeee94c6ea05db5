// Schedules nodes, in program order, each as early as its operands and the core's resources allow.
#pragma once

#include <cstdint>
#include <vector>

#include "kernel/buffers.hpp"
#include "kernel/description.hpp"
#include "kernel/memory.hpp"
#include "kernel/timeline.hpp"

namespace pimfast::kernel {

struct CoreSchedule {
  Cycle cycles = 0;
  std::vector<std::uint64_t> nodes;  // [type]
  std::vector<Cycle> waited;         // [type] The cycles that retirement waited for such a node.
  std::uint64_t loads = 0;
  std::uint64_t stores = 0;
  std::uint64_t first_level_bytes = 0;
  Coverage coverage;
};

// Each method takes the cycle in which the operands are ready, and returns that of the result.
class Core {
 public:
  explicit Core(const CoreDescription& description);

  Cycle compute(std::uint32_t type, Cycle ready);
  Cycle load(std::uint64_t address, std::uint32_t bytes, Cycle ready);
  void store(std::uint64_t address, std::uint32_t bytes, Cycle ready);

  // Lets all nodes end before the next begins. A call finds the caches empty, unless it follows a
  // rehearsal, whose nodes do nothing but fill them.
  void begin_call(bool rehearsal);
  CoreSchedule finish();

 private:
  struct Access {
    Cycle issue;
    Cycle end;
    std::uint32_t type;
  };

  Cycle dispatch(Buffer queue, Cycle queue_free);
  Access access(std::uint32_t hit_type, std::uint64_t address, std::uint32_t bytes, Cycle earliest);
  Cycle fetch(Line& line, std::size_t misses, Cycle earliest);
  void prefetch_after(std::uint64_t number, Cycle earliest);
  void warm(std::uint64_t address);
  Cycle issue(std::uint32_t type, Cycle earliest);
  void retire(std::uint32_t type, Cycle issued, Cycle end);

  CoreDescription description_;
  int line_shift_;
  Timeline timeline_;
  Caches caches_;
  StoreTimes store_times_;
  InOrderBuffer reorder_, loads_, stores_;
  AnyOrderBuffer reservation_, line_fill_;
  bool rehearsal_ = false;
  Cycle dispatch_cycle_ = 0;
  std::uint32_t dispatched_in_cycle_ = 0;
  Cycle last_load_ = 0, last_store_ = 0;
  CoreSchedule schedule_;
};

}  // namespace pimfast::kernel
