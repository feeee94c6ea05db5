// Fuzzes the log parser. Whatever the input, the result must be consistent, and must not depend on
// where the chunks are cut.
#include <cstdlib>
#include <string>
#include <vector>

#include "parse/log_parser.hpp"

using namespace pimfast::parse;

namespace {

void require(bool holds) {
  if (!holds) std::abort();
}

template <typename T>
void append_bytes(std::string& bytes, Buffer<T>& buffer) {
  if (buffer.size())
    bytes.append(reinterpret_cast<char*>(buffer.data()), buffer.size() * sizeof(T));
}

void check_consistent(Log& log) {
  const auto is_row = [](std::int64_t row, std::size_t size) { return std::size_t(row) < size; };
  require(log.call_events.size() == log.call_measurements.size());
  for (std::size_t i = 0; i < log.call_events.size(); ++i) {
    require(is_row(log.call_events[i], log.events.size()));
    require(is_row(log.events.owners()[log.call_events[i]], log.sites.texts().size()));
  }
  for (std::size_t i = 0; i < log.runs.size(); ++i) {
    const Run& run = log.runs[i];
    require(is_row(run.opening, log.markers.size()) && is_row(run.closing, log.markers.size()));
    require(is_row(run.measurements + 1, log.run_measurements.size() + 1));
    require(0 <= run.gap_start && run.gap_start <= run.start && run.start <= run.stop);
    require(run.stop <= run.gap_stop && run.gap_stop <= log.call_count());
    require(is_row(run.repetitions_stop, log.repetition_starts.size() + 1));
    for (auto k = run.repetitions_start; k < run.repetitions_stop; ++k) {
      require(run.start <= log.repetition_starts[k] && log.repetition_starts[k] <= run.stop);
    }
  }
  for (const auto& [start, stop] : log.simulated.ranges())
    require(start < stop && stop <= log.call_count());
}

// Returns the error, or the bytes of all that was read. A NUL separates files.
std::string outcome(std::string_view input, std::size_t chunk_bytes) {
  LogParser parser({"n_dpus", "latency_us"}, std::nullopt, "dpu_");
  try {
    while (!input.empty()) {
      const std::string_view file = input.substr(0, input.find('\0'));
      input.remove_prefix(std::min(file.size() + 1, input.size()));
      for (std::size_t at = 0; at < file.size(); at += chunk_bytes) {
        // A copy of the exact size lets the sanitizer see any read beyond the chunk.
        const std::string_view part = file.substr(at, chunk_bytes);
        const std::vector<char> chunk(part.begin(), part.end());
        parser.feed({chunk.data(), chunk.size()});
      }
      parser.end_file();
    }
  } catch (const ParseError& error) {
    return std::to_string(error.line) + error.what();
  }
  Log& log = parser.log();
  check_consistent(log);
  std::string bytes;
  append_bytes(bytes, log.call_events);
  append_bytes(bytes, log.runs);
  for (Table* table : {&log.call_measurements, &log.run_measurements,
                       static_cast<Table*>(&log.events), static_cast<Table*>(&log.markers)}) {
    for (std::size_t i = 0; i < table->keys().size(); ++i) {
      require(table->column(i).size() == table->size());
      append_bytes(bytes, table->column(i));
    }
  }
  return bytes;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  require(outcome(input, size + 1) == outcome(input, size % 61 + 1));
  return 0;
}
