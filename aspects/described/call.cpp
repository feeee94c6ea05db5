#include "call.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>

#include "../recorder/host_clock.hpp"
#include "../recorder/log.hpp"
#include "../recorder/pages.hpp"
#include "../recorder/process.hpp"
#include "../recorder/regions.hpp"
#include "../recorder/sites.hpp"
#include "ending.hpp"
#include "python_frames.hpp"

namespace pimfast {
namespace {

// The SDK calls itself, and a woven call also passes the preloaded library.
thread_local TracedCall* present_call = nullptr;
std::atomic<bool (*)(const CallLine&)> taker = nullptr;

std::atomic<bool>& awaiting() {
  static std::atomic<bool> is_wanted = getenv("PIMFAST_AWAIT") != nullptr;
  return is_wanted;
}

void write_settings() {
  static std::atomic<int> last_written = -1;
  const bool awaits = is_awaiting();
  if (last_written.exchange(awaits) == awaits) return;
  const char* settings = getenv("PIMFAST_SETTINGS");
  Line line;
  line << "[##] pimfast | " << (settings ? settings : "backend=hardware");
  (line << (awaits ? " blocking=1" : "")).write();
  note_activity();
}

// Begins the call's line, up to its measurements. `outer` is the site of what replays it.
void add_call(Line& line, const CallLine& call, const CallLine* outer = nullptr) {
  constexpr size_t kMaxKernelBytes = 1024;
  line << "[::] " << call.name;
  if (!call.kernel.empty()) (line << ".").word(call.kernel.substr(0, kMaxKernelBytes));
  line << " @ " << call.site;
  if (outer) line << "<<" << outer->site;
  if (!call.script.empty()) line << "<<" << call.script;
  line << " |";
  for (const auto& [key, value] : call.arguments) line << " " << key << "=" << value;
  line << " |";
}

void* function_elsewhere(const char* name) {
  for (const std::string& file : loaded_files()) {
    void* const opened = dlopen(file.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    void* const function = opened ? dlsym(opened, name) : nullptr;
    Dl_info found;
    if (function && dladdr(function, &found) &&
        std::string_view(found.dli_fname).find("/libpimfast-") == std::string_view::npos) {
      return function;
    }
    if (opened) dlclose(opened);
  }
  return nullptr;
}

}  // namespace

TracedCall::TracedCall(const char* name, Site site)
    : line_{name, site}, is_recorded_(!present_call && is_recording()) {
  if (!is_recorded_) return;
  present_call = this;
  host_ns_ = end_gap_ns();
  line_ = CallLine::here(name, site);
  watch_process();
  write_settings();
}

TracedCall::~TracedCall() {
  if (!is_recorded_) return;
  if (present_call == this) present_call = nullptr;
  begin_gap();
  // The gap before a call that left no line belongs to the next one.
  if (!is_written_) lengthen_gap(host_ns_);
}

TracedCall* TracedCall::present() { return present_call; }

void TracedCall::disown() { present_call = nullptr; }

CallLine CallLine::here(const char* name, Site site) {
  site.callers = callers_on_stack();
  return {name, site, is_postprocessed() ? python_frames() : ""};
}

void CallLine::log(const char* key, const char* word) {
  if (word) arguments.emplace_back(key, as_word(word));
}

void CallLine::log_number(const char* key, double number) {
  char digits[32];
  snprintf(digits, sizeof digits, "%.16g", number);
  for (char& digit : digits) digit = digit == ',' ? '.' : digit;  // The application's locale.
  log(key, digits);
}

std::string* CallLine::find(std::string_view key) {
  const auto is_key = [&](const auto& argument) { return argument.first == key; };
  const auto found = std::find_if(arguments.begin(), arguments.end(), is_key);
  return found == arguments.end() ? nullptr : &found->second;
}

void TracedCall::start() { start_ns_ = now_ns(); }

void TracedCall::stop() { latency_ns_ = std::max(now_ns(), start_ns_ + 1) - start_ns_; }

void TracedCall::write(bool succeeded, std::string_view measurements) {
  Line line;
  if (!succeeded) {
    // A call that failed did not do what its arguments say.
    line << "[##] pimfast | lacks=failed call=" << line_.name << " site=" << line_.site;
    return line.write();
  }
  if (const auto takes = taker.load(); takes && takes(line_)) return;
  is_written_ = true;
  add_call(line, line_);
  (line << " latency_us=").decimal(latency_ns_) << measurements;
  (line << " host_us=").decimal(host_ns_).write();
  for (const CallLine& replayed : replayed_) {
    Line own;
    add_call(own, replayed, &line_);
    if (replayed.latency_ns) (own << " latency_us=").decimal(*replayed.latency_ns);
    own.write();
  }
}

void offer_calls_to(bool (*takes)(const CallLine&)) { taker = takes; }

void note_device(std::string_view name, uint64_t memory_B) {
  Line line;
  ((line << "[##] pimfast | device=").word(name) << " memory_B=" << memory_B).write();
}

void note_device_in_use(uintptr_t device) {
  static const uintptr_t first = device;
  if (device != first) note_lack("devices", "");
}

void note_untraced(const char* name) {
  if (!present_call) note_lack("untraced", name);
}

bool is_awaiting() { return awaiting(); }

void stop_awaiting() { awaiting() = false; }

void* function_in(const char* library, const char* name) {
  void* opened = library ? dlopen(library, RTLD_LAZY) : nullptr;
  void* function = opened ? dlsym(opened, name) : function_elsewhere(name);
  if (!function) give_up(name, "no library of the program has this function");
  return function;
}

const char* host_memory(const void* buffer, size_t size_B) {
  return is_untouched(buffer, size_B) ? "untouched" : "pageable";
}

}  // namespace pimfast
