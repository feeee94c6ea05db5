#include "kernel/core.hpp"

#include <algorithm>
#include <bit>

namespace pimfast::kernel {

Core::Core(const CoreDescription& description)
    : description_(description),
      line_shift_(std::countr_zero(description.line_bytes)),
      timeline_(description),
      caches_(description.caches),
      reorder_(description.buffer_entries.at(kReorder)),
      loads_(description.buffer_entries.at(kLoad)),
      stores_(description.buffer_entries.at(kStore)),
      reservation_(description.buffer_entries.at(kReservation)),
      line_fill_(description.buffer_entries.at(kLineFill)) {
  schedule_.nodes.resize(description.types.size());
  schedule_.waited.resize(description.types.size());
}

Cycle Core::compute(std::uint32_t type, Cycle ready) {
  if (rehearsal_) return 0;
  const Cycle issued = issue(type, std::max(ready, dispatch(kReorder, 0)));
  const Cycle end = issued + description_.types[type].latency;
  retire(type, issued, end);
  return end;
}

Cycle Core::load(std::uint64_t address, std::uint32_t bytes, Cycle ready) {
  if (rehearsal_) {
    warm(address);
    return 0;
  }
  const Cycle earliest = std::max({ready, dispatch(kLoad, loads_.next_free()), last_load_,
                                   store_times_.latest(address, bytes)});
  const auto [issued, end, type] = access(description_.load_type, address, bytes, earliest);
  if (description_.ordered_memory) last_load_ = issued;
  retire(type, issued, end);
  loads_.hold_until(schedule_.cycles);
  ++schedule_.loads;
  return end;
}

void Core::store(std::uint64_t address, std::uint32_t bytes, Cycle ready) {
  if (rehearsal_) return warm(address);
  const Cycle earliest = std::max({ready, dispatch(kStore, stores_.next_free()), last_store_});
  const auto [issued, end, type] = access(description_.store_type, address, bytes, earliest);
  if (description_.ordered_memory) last_store_ = issued;
  store_times_.record(address, bytes, issued + description_.types[description_.store_type].latency);
  retire(type, issued, end);
  stores_.hold_until(schedule_.cycles);
  ++schedule_.stores;
}

void Core::begin_call(bool rehearsal) {
  if (!rehearsal_) caches_.clear();
  rehearsal_ = rehearsal;
  dispatch_cycle_ = schedule_.cycles;
  dispatched_in_cycle_ = 0;
}

CoreSchedule Core::finish() {
  schedule_.coverage = timeline_.finish();
  return schedule_;
}

Cycle Core::dispatch(Buffer queue, Cycle queue_free) {
  if (description_.width && dispatched_in_cycle_ == description_.width) {
    ++dispatch_cycle_;
    dispatched_in_cycle_ = 0;
  }
  const Cycle wanted = dispatch_cycle_;
  const auto wait_for = [&](Buffer buffer, Cycle free) {
    if (free <= wanted) return;
    timeline_.mark_full(buffer, wanted, free);
    dispatch_cycle_ = std::max(dispatch_cycle_, free);
    dispatched_in_cycle_ = 0;
  };
  wait_for(kReorder, reorder_.next_free());
  wait_for(kReservation, reservation_.next_free());
  wait_for(queue, queue_free);
  ++dispatched_in_cycle_;
  return dispatch_cycle_;
}

Core::Access Core::access(std::uint32_t hit_type, std::uint64_t address, std::uint32_t bytes,
                          Cycle earliest) {
  const auto hit = [&] {
    schedule_.first_level_bytes += bytes;
    const Cycle issued = issue(hit_type, earliest);
    return Access{issued, issued + description_.types[hit_type].latency, hit_type};
  };
  if (description_.caches.empty()) return hit();

  Line& line = caches_.line(address >> line_shift_);
  const std::size_t misses = caches_.touch(line);
  Access result;
  if (misses) {
    const Cycle entry_free = std::max(earliest, line_fill_.next_free());
    timeline_.mark_full(kLineFill, earliest, entry_free);
    const Cycle issued = fetch(line, misses, entry_free);
    line_fill_.hold_until(line.arrival);
    result = {issued, line.arrival, line.fetch_type};
  } else {
    result = hit();
    if (line.arrival > result.end) result = {result.issue, line.arrival, line.fetch_type};
  }
  if (description_.prefetch_lines && (misses || line.prefetched)) {
    line.prefetched = false;
    prefetch_after(address >> line_shift_, result.issue);
  }
  return result;
}

Cycle Core::fetch(Line& line, std::size_t misses, Cycle earliest) {
  line.fetch_type = description_.caches[misses - 1].miss_type;
  const Cycle issued = issue(line.fetch_type, earliest);
  line.arrival = issued + description_.types[line.fetch_type].latency;
  return issued;
}

// A line whose neighbour was just used belongs to a stream, which is fetched ahead.
void Core::prefetch_after(std::uint64_t number, Cycle earliest) {
  for (const std::int64_t step : {1, -1}) {
    const Line& previous = caches_.line(number - step);
    if (previous.level != 0 || previous.prefetched) continue;
    Line& ahead = caches_.line(number + step * description_.prefetch_lines);
    if (const std::size_t misses = caches_.touch(ahead)) {
      fetch(ahead, misses, earliest);
      ahead.prefetched = true;
    }
    return;
  }
}

void Core::warm(std::uint64_t address) {
  if (!description_.caches.empty()) caches_.touch(caches_.line(address >> line_shift_));
}

Cycle Core::issue(std::uint32_t type, Cycle earliest) {
  ++schedule_.nodes[type];
  return timeline_.issue(type, earliest);
}

void Core::retire(std::uint32_t type, Cycle issued, Cycle end) {
  if (issued > dispatch_cycle_) reservation_.hold_until(issued);
  if (end > schedule_.cycles) {
    schedule_.waited[type] += end - schedule_.cycles;
    schedule_.cycles = end;
  }
  reorder_.hold_until(schedule_.cycles);
}

}  // namespace pimfast::kernel
