// An out-of-order core, as the scheduler sees it. A size of zero means unlimited.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

namespace pimfast::kernel {

using Cycle = std::uint64_t;

struct NodeType {
  std::uint32_t latency;
  // The units that a node needs at once, each with the cycles for which it holds one port.
  std::vector<std::pair<std::uint32_t, std::uint32_t>> demands;
};

struct CacheLevel {
  std::uint64_t lines;
  std::uint32_t miss_type;  // The node type of an access that the next level serves.
};

enum Buffer : std::uint32_t { kReorder, kReservation, kLoad, kStore, kLineFill, kBufferCount };

struct CoreDescription {
  std::vector<NodeType> types;
  std::vector<std::uint32_t> unit_ports;
  std::vector<std::uint32_t> buffer_entries;  // Indexed by Buffer.
  std::vector<CacheLevel> caches;
  std::uint32_t load_type;
  std::uint32_t store_type;
  std::uint32_t width;
  std::uint32_t line_bytes;
  std::uint32_t copy_bytes;  // What one load or store of memcpy and memset moves.
  std::uint32_t prefetch_lines;
  bool ordered_memory;
};

}  // namespace pimfast::kernel
