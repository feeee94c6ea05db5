#include "regions.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>
#include <sstream>
#include <vector>

#include "../include/pimfast.h"
#include "host_clock.hpp"

namespace pimfast {
namespace {

constexpr size_t kMaxLabelBytes = 512;

struct State {
  std::mutex mutex;
  std::string region, kernel;
  std::vector<std::pair<std::string, std::string>> parameters;
  Sensors sensors;
  Sensors::Moment start;
  pid_t active_process = 0;
  bool has_regions = false;
  uint64_t gap_before_region_ns = 0;
};

// Never destroyed, since the application's own destructors may make calls.
State& state() {
  static State& instance = *new State;
  return instance;
}

void add_parameters(const char* pairs) {
  auto& parameters = state().parameters;
  std::istringstream words(pairs);
  for (std::string word; words >> word;) {
    const size_t equals = word.find('=');
    if (equals == 0 || equals == word.npos) give_up(pairs, "write parameters as key=value");
    const std::string key = word.substr(0, equals);
    auto same = std::find_if(parameters.begin(), parameters.end(),
                             [&](const auto& parameter) { return parameter.first == key; });
    if (same == parameters.end()) same = parameters.insert(same, {key, ""});
    same->second = word.substr(equals + 1);
  }
}

Line marker(const char* mark) {
  Line line;
  (line << mark << " ").word(state().region) << " |";
  for (const auto& [key, value] : state().parameters) ((line << " ").word(key) << "=").word(value);
  return line;
}

void open_region(const char* name, const char* pairs) {
  if (!state().region.empty()) give_up(name, "regions do not nest; call pimfast_end first");
  if (!*name) give_up("pimfast_begin", "the region needs a name");
  state().gap_before_region_ns = end_gap_ns();
  state().region = name;
  state().has_regions = true;
  state().parameters.clear();
  add_parameters(pairs);
  marker("[>>]").write();
  state().start = state().sensors.start();
  begin_gap();
}

void close_region() {
  if (state().region.empty()) give_up("pimfast_end", "no region is open");
  const uint64_t gap_ns = end_gap_ns();
  Line times, line = marker("[<<]");
  if (Sensors::are_wanted()) {
    line << " | ";
    state().sensors.add_readings(line, state().start, state().sensors.stop());
  }
  (times << "[##] pimfast | host_us=").decimal(gap_ns);
  (times << " host_before_us=").decimal(state().gap_before_region_ns).write();
  line.write();
  state().region.clear();
  begin_gap();
}

// A program without regions is measured from its start to its end.
[[gnu::constructor]] void start_run() {
  if (is_recording() && Sensors::are_wanted()) state().start = state().sensors.start();
}

[[gnu::destructor]] void end_run() {
  if (state().active_process != getpid() || state().has_regions || !Sensors::are_wanted()) return;
  Line line;
  // By the clock and the counters at the start, processes that overlap are counted once.
  (line << "# readings start_us=").decimal(state().start.time_ns);
  line << " start_counter_uJ=" << state().start.counter_uJ << " ";
  state().sensors.add_readings(line, state().start, state().sensors.stop());
  line.write();
}

}  // namespace

void add_kernel_name(Line& line) {
  const std::lock_guard lock(state().mutex);
  if (!state().kernel.empty()) (line << ".").word(state().kernel);
}

void note_activity() {
  const std::lock_guard lock(state().mutex);
  state().active_process = getpid();
  state().sensors.keep_sampling();
}

Span::Span(const char* kind, std::string_view label, size_t depth)
    : kind_(kind),
      label_(label.empty() ? "unnamed" : label.substr(0, kMaxLabelBytes)),
      depth_(depth),
      start_(state().sensors.start()) {}

void Span::stop() { stop_ = state().sensors.stop(); }

void Span::write() const {
  Line line;
  (line << "[==] ").word(label_) << " | e_span=" << kind_ << " depth=" << depth_;
  // By these, the reader tells whether a span repeats the one before it without a pause.
  (line << " thread=" << syscall(SYS_gettid) << " | start_us=").decimal(start_.time_ns);
  line << " start_energy_uJ=" << start_.energy_uJ << " ";
  state().sensors.add_readings(line, start_, stop_);
  line.write();
}

// Outside a region of the application's, marks are comments. They concern the region that
// `pimfast trace` puts round the run.
extern "C" void pimfast_record_mark(pimfast_mark mark, const char* name, const char* pairs) {
  if (!is_recording()) return;
  const std::lock_guard lock(state().mutex);
  const bool in_region = !state().region.empty();
  switch (mark) {
    case PIMFAST_BEGIN:
      state().sensors.keep_sampling();
      return open_region(name, pairs);
    case PIMFAST_PARAMETERS:
      add_parameters(pairs);
      if (!in_region) marker("# parameters").write();
      return;
    case PIMFAST_REPETITION:
      return marker(in_region ? "[--]" : "# repetition").write();
    case PIMFAST_END:
      return close_region();
    case PIMFAST_KERNEL:
      state().kernel = name;
  }
}

}  // namespace pimfast
