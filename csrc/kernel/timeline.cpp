#include "kernel/timeline.hpp"

#include <bit>

namespace pimfast::kernel {
namespace {

// Takes one more port of a unit in each of the cycles.
void take_ports(std::uint64_t* unit_rows, std::uint64_t cycles) {
  for (; cycles; ++unit_rows) {
    const std::uint64_t carried = *unit_rows & cycles;
    *unit_rows |= cycles;
    cycles = carried;
  }
}

}  // namespace

Timeline::Timeline(const CoreDescription& core)
    : types_(core.types), n_types_(core.types.size()), unit_rows_{2 * n_types_ + kBufferCount} {
  for (const auto ports : core.unit_ports) unit_rows_.push_back(unit_rows_.back() + ports);
  for (const NodeType& type : types_) {
    held_.push_back(1);
    for (const auto& [unit, length] : type.demands) held_.back() = std::max(held_.back(), length);
  }
  n_rows_ = unit_rows_.back();
  bits_.resize(kSlabs * n_rows_);
  coverage_.issued.resize(n_types_);
  coverage_.full.resize(kBufferCount);
  coverage_.issued_and_full.assign(n_types_, coverage_.full);
  coverage_.both_active.assign(n_types_, coverage_.issued);
}

Cycle Timeline::issue(std::uint32_t type, Cycle earliest) {
  const auto& [latency, demands] = types_[type];
  // The common case lies in one slab: the ports are held for one cycle, and the node ends there.
  if (held_[type] == 1 && earliest >= 64 * first_slab_) {
    std::uint64_t* const rows = slab(earliest / 64);
    std::uint64_t taken = 0;
    for (const auto& [unit, length] : demands) taken |= rows[unit_rows_[unit + 1] - 1];
    const Cycle offset = earliest % 64 + std::countr_one(taken >> earliest % 64);
    if (offset + latency < 64) {
      const std::uint64_t cycle = std::uint64_t{1} << offset;
      for (const auto& [unit, length] : demands) take_ports(rows + unit_rows_[unit], cycle);
      rows[type] |= cycle;
      rows[n_types_ + type] |= (cycle << latency) - cycle;
      return earliest - earliest % 64 + offset;
    }
  }
  return issue_across_slabs(type, earliest);
}

Cycle Timeline::issue_across_slabs(std::uint32_t type, Cycle earliest) {
  const auto& [latency, demands] = types_[type];
  Cycle cycle = demands.empty() ? earliest : std::max(earliest, 64 * first_slab_);
  for (std::size_t turn = 0, agreed = 0; agreed < demands.size();) {
    const Cycle free = first_free(demands[turn].first, cycle, demands[turn].second);
    agreed = free == cycle ? agreed + 1 : 1;
    cycle = free;
    if (++turn == demands.size()) turn = 0;
  }
  for (const auto& [unit, length] : demands) {
    for_cycles(cycle, cycle + length, [row = unit_rows_[unit]](std::uint64_t* rows, auto cycles) {
      take_ports(rows + row, cycles);
    });
  }
  mark(type, cycle, cycle + held_[type]);
  mark(n_types_ + type, cycle, cycle + std::max(held_[type], latency));
  return cycle;
}

Cycle Timeline::first_free(std::uint32_t unit, Cycle earliest, Cycle length) {
  const std::size_t all_taken = unit_rows_[unit + 1] - 1;
  Cycle begin = earliest;
  for (Cycle cycle = earliest; cycle < begin + length;) {
    const std::uint64_t taken = slab(cycle / 64)[all_taken] >> cycle % 64;
    if (taken & 1) {
      begin = cycle += std::countr_one(taken);
    } else {
      cycle += taken ? std::countr_zero(taken) : 64 - cycle % 64;
    }
  }
  return begin;
}

void Timeline::fold_first_slab() {
  std::uint64_t* const issued = &bits_[(first_slab_++ % kSlabs) * n_rows_];
  const std::uint64_t* const active = issued + n_types_;
  const std::uint64_t* const full = active + n_types_;
  const auto count = [](Cycle& total, std::uint64_t cycles) {
    if (cycles) total += std::popcount(cycles);
  };
  for (std::size_t b = 0; b < kBufferCount; ++b) count(coverage_.full[b], full[b]);
  for (std::size_t x = 0; x < n_types_; ++x) {
    if (!active[x]) continue;
    count(coverage_.issued[x], issued[x]);
    for (std::size_t b = 0; b < kBufferCount; ++b) {
      count(coverage_.issued_and_full[x][b], issued[x] & full[b]);
    }
    for (std::size_t y = 0; y < n_types_; ++y) {
      count(coverage_.both_active[x][y], active[x] & active[y]);
    }
  }
  std::fill_n(issued, n_rows_, 0);
}

Coverage Timeline::finish() {
  for (Cycle slabs = 0; slabs < kSlabs; ++slabs) fold_first_slab();
  return coverage_;
}

}  // namespace pimfast::kernel
