#include "call.hpp"

#include <dlfcn.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <set>

#include "../recorder/host_clock.hpp"
#include "../recorder/log.hpp"
#include "../recorder/pages.hpp"
#include "../recorder/regions.hpp"
#include "../recorder/sites.hpp"

namespace pimfast {
namespace {

// The SDK calls itself, and a woven call also passes the preloaded library.
thread_local bool in_call = false;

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

struct Queues {
  std::mutex mutex;
  std::map<const void*, int> numbers;
  std::set<int> freed;
};

// Never destroyed, since the application's own destructors may make calls.
Queues& queues() {
  static Queues& instance = *new Queues;
  return instance;
}

}  // namespace

TracedCall::TracedCall(const char* name, Site site)
    : name_(name), site_(site), is_recorded_(!in_call && is_recording()) {
  if (!is_recorded_) return;
  in_call = true;
  host_ns_ = end_gap_ns();
  site_.callers = callers_on_stack();
  write_settings();
}

TracedCall::~TracedCall() {
  if (!is_recorded_) return;
  in_call = false;
  begin_gap();
}

void TracedCall::log(const char* key, const char* word) {
  if (word) arguments_.append(" ").append(key).append("=").append(as_word(word));
}

void TracedCall::log_number(const char* key, double number) {
  char digits[32];
  snprintf(digits, sizeof digits, "%.16g", number);
  for (char& digit : digits) digit = digit == ',' ? '.' : digit;  // The application's locale.
  log(key, digits);
}

void TracedCall::start() { start_ns_ = now_ns(); }

void TracedCall::stop() { latency_ns_ = now_ns() - start_ns_; }

void TracedCall::write(bool succeeded, std::string_view measurements) {
  constexpr size_t kMaxKernelBytes = 512;
  Line line;
  if (!succeeded) {
    // A comment, because a call that failed did not do what its arguments say.
    return (line << "# " << name_ << " at " << site_ << " failed: it returned an error").write();
  }
  line << "[::] " << name_;
  if (!kernel_.empty()) (line << ".").word(kernel_.substr(0, kMaxKernelBytes));
  line << " @ " << site_ << " |" << arguments_ << " | latency_us=";
  (line.decimal(latency_ns_) << measurements << " host_us=").decimal(host_ns_).write();
}

bool is_awaiting() { return awaiting(); }

void stop_awaiting() { awaiting() = false; }

void* function_in(const char* library, const char* name) {
  void* opened = library ? dlopen(library, RTLD_LAZY) : nullptr;
  void* function = opened ? dlsym(opened, name) : nullptr;
  if (!function) give_up(name, "no library of the program has this function");
  return function;
}

int queue_number(const void* handle) {
  if (!handle) return 0;
  auto& [mutex, numbers, freed] = queues();
  const std::lock_guard lock(mutex);
  const auto [place, is_new] = numbers.try_emplace(handle, static_cast<int>(numbers.size()) + 1);
  if (is_new && !freed.empty()) place->second = freed.extract(freed.begin()).value();
  return place->second;
}

void forget_queue(const void* handle) {
  auto& [mutex, numbers, freed] = queues();
  const std::lock_guard lock(mutex);
  if (const auto entry = numbers.extract(handle)) freed.insert(entry.mapped());
}

const char* host_memory(const void* buffer, size_t size_B) {
  return is_untouched(buffer, size_B) ? "untouched" : "pageable";
}

}  // namespace pimfast
