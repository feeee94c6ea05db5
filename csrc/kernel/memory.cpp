#include "kernel/memory.hpp"

#include <algorithm>
#include <bit>

namespace pimfast::kernel {

Caches::Caches(const std::vector<CacheLevel>& levels) : rings_(levels.size()) {
  for (std::size_t level = 0; level < levels.size(); ++level) {
    Ring& ring = rings_[level];
    ring.head.newer = ring.head.older = &ring.head;
    ring.room = levels[level].lines - (level ? levels[level - 1].lines : 0);
  }
}

std::size_t Caches::touch(Line& line) {
  const std::size_t misses = std::min<std::size_t>(line.level, rings_.size());
  if (misses < rings_.size()) unlink(line);
  link(line, 0);
  for (std::size_t level = 0; level < rings_.size() && rings_[level].room < 0; ++level) {
    Line& oldest = *rings_[level].head.newer;
    unlink(oldest);
    if (level + 1 < rings_.size()) link(oldest, level + 1);
  }
  return misses;
}

void Caches::clear() {
  for (Ring& ring : rings_) {
    while (ring.head.newer != &ring.head) unlink(*ring.head.newer);
  }
}

void Caches::unlink(Line& line) {
  line.newer->older = line.older;
  line.older->newer = line.newer;
  ++rings_[line.level].room;
  line.level = Line::kUncached;
}

void Caches::link(Line& line, std::size_t level) {
  Line& head = rings_[level].head;
  line.newer = &head;
  line.older = head.older;
  head.older = head.older->newer = &line;
  --rings_[level].room;
  line.level = static_cast<std::uint8_t>(level);
}

Cycle StoreTimes::latest(std::uint64_t address, std::uint64_t bytes) {
  Cycle time = 0;
  for (const auto end = address + bytes; address < end;) {
    const Page& page = pages_[address / kPageBytes];
    if (!page.times.empty()) time = std::max(time, page.times[address % kPageBytes >> page.shift]);
    address = ((address >> page.shift) + 1) << page.shift;
  }
  return time;
}

void StoreTimes::record(std::uint64_t address, std::uint64_t bytes, Cycle time) {
  const int alignment = std::countr_zero(address | bytes | kPageBytes / 2);
  for (const auto end = address + bytes; address < end;) {
    Page& page = pages_[address / kPageBytes];
    if (alignment < page.shift) page.refine(alignment);
    page.times[address % kPageBytes >> page.shift] = time;
    address += std::uint64_t{1} << page.shift;
  }
}

void StoreTimes::Page::refine(int finer_shift) {
  std::vector<Cycle> finer(kPageBytes >> finer_shift);
  if (!times.empty()) {
    for (std::size_t i = 0; i < finer.size(); ++i) finer[i] = times[i >> (shift - finer_shift)];
  }
  times = std::move(finer);
  shift = finer_shift;
}

}  // namespace pimfast::kernel
