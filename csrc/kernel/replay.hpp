// Replays the log of a run against the program's static table, which yields the graph's nodes and
// edges one at a time. The graph itself is never stored.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "kernel/core.hpp"
#include "kernel/log_reader.hpp"

namespace pimfast::kernel {

enum class Action {
  kCompute,  // `amount` independent nodes of `type`. With none, it hands its operands' time on.
  kLoad,     // Of `amount` bytes. The log holds the address.
  kStore,
  kCopy,         // The log holds the destination, the source and the length.
  kFill,         // The log holds the destination and the length.
  kCall,         // Of instrumented code.
  kLibraryCall,  // As kCompute, after any calls back into instrumented code.
  kReturn,
  kRefuse,
};

// Values are numbered within their function: 0 stands for all constants, then come the parameters.
struct Step {
  Action action;
  std::uint32_t type;
  std::uint32_t amount;
  std::uint32_t result;
  std::vector<std::uint32_t> operands;
};

struct Block {
  std::uint32_t frame_size;  // The function's number of values if this is its entry, else 0.
  std::uint32_t n_parameters;
  // By previous block: each phi with the value that it takes.
  std::map<std::uint32_t, std::vector<std::pair<std::uint32_t, std::uint32_t>>> phis;
  std::vector<Step> steps;
};

struct Replayed {
  CoreSchedule schedule;
  std::uint64_t calls = 0;
  std::vector<std::uint64_t> block_runs;
  std::optional<std::pair<std::uint32_t, std::size_t>> refused;  // The block and its step.
  bool complete = true;  // The log followed the table, and ended between two calls.
};

Replayed replay(const std::vector<Block>& blocks, const CoreDescription& core, LogReader& log);

}  // namespace pimfast::kernel
