// Everything that the parser has read.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "parse/buffer.hpp"
#include "parse/errors.hpp"
#include "parse/stretches.hpp"
#include "parse/tables.hpp"

namespace pimfast::parse {

// A closed region. Python reads these as rows of int32, in this order.
struct Run {
  // Rows of Log::markers, and of Log::run_measurements; -1 if there is none.
  std::int32_t opening, repetition, closing, measurements;
  // Positions among the calls.
  std::int32_t start, stop, gap_start, gap_stop;
  // Positions in Log::repetition_starts.
  std::int32_t repetitions_start, repetitions_stop;
  std::int32_t file, line;
};

struct Log {
  Names sites{"call sites", kMaxSites};  // As written: `CALL @ FILE:LINE`.
  Names region_names{"region names", kMaxRegionNames};
  Names words{"words as values", kMaxWords};

  DistinctTable events{"argument names"};
  Buffer<std::int32_t> call_events;
  bool dropped_calls = false;  // If so, some events may belong to no call.
  Table call_measurements{"measurement names"};
  // The calls that a simulator made, and those whose time includes the work that they queued.
  Stretches simulated, awaited;
  std::set<std::string> apis;
  // The pairs of each line that says what a run lacks, or which device it ran on.
  std::vector<std::string> remarks;

  DistinctTable markers{"parameter names"};
  Table run_measurements{"measurement names"};
  Buffer<Run> runs;
  Buffer<std::int32_t> repetition_starts;

  std::int32_t call_count() const { return static_cast<std::int32_t>(call_measurements.size()); }

  // Adds the drafts as a call. Its event is looked up later, when the index has reached the cache.
  void add_call(std::int32_t site) {
    complete_last_call();
    events.stage_draft(site);
    call_measurements.append_draft();
  }

  void complete_last_call() {
    if (call_events.size() < call_measurements.size())
      call_events.push_back(events.intern_staged());
  }
};

// What was left out of one file. Only the first few causes are kept.
struct Warnings {
  static constexpr std::size_t kKept = 5;

  void add(Problem problem) {
    if (first.size() < kKept) first.push_back(std::move(problem));
    ++count;
  }

  std::vector<Problem> first;
  std::size_t count = 0;
};

}  // namespace pimfast::parse
