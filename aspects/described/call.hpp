// One call of an SDK that a description gives. pimfast generates the code that uses this.
#pragma once

#include <dlfcn.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "../recorder/log.hpp"
#include "../recorder/site.hpp"

// For the work of a description's C that only a real run needs, and no derivation.
#ifdef PIMFAST_DERIVING
#define WHEN_RUN(...) (void)0
#else
#define WHEN_RUN(...) __VA_ARGS__
#endif

namespace pimfast {

// What a log says of a call.
struct CallLine {
  const char* name;
  Site site;
  std::string script = {}, kernel = {};
  std::vector<std::pair<std::string, std::string>> arguments = {};
  std::optional<uint64_t> latency_ns = {};  // Of a replayed call.

  // Returns a line without arguments, for the place that the application is at.
  static CallLine here(const char* name, Site site = {});

  // A null word or an empty optional leaves the argument out.
  void log(const char* key, const char* word);
  void log(const char* key, const std::string& word) { log(key, word.c_str()); }
  template <class Number>
  std::enable_if_t<std::is_arithmetic_v<Number> || std::is_enum_v<Number>> log(const char* key,
                                                                               Number number) {
    log_number(key, static_cast<double>(number));
  }
  template <class Value>
  void log(const char* key, const std::optional<Value>& value) {
    if (value) log(key, *value);
  }

  void log_number(const char* key, double number);
  // The text of an argument, or null.
  std::string* find(std::string_view key);
};

// In order: construct, fill in the `line`, `start`, make the call, `stop`, and `write`.
class TracedCall {
 public:
  TracedCall(const char* name, Site site);
  TracedCall(const TracedCall&) = delete;
  ~TracedCall();

  // The recorded call that this thread is in, or null.
  static TracedCall* present();
  // This thread is no longer in its call, which another thread has finished.
  static void disown();

  // False for a call that the SDK or a hook makes within another, and where nothing is traced.
  bool is_recorded() const { return is_recorded_; }
  CallLine& line() { return line_; }

  void start();
  void stop();
  // Some of the time since `start` was not the call's own.
  void leave_out(uint64_t time_ns) { start_ns_ += time_ns; }
  // Adds a call that this one makes the device repeat.
  void replay(CallLine call) { replayed_.push_back(std::move(call)); }
  // `measurements` are further pairs, each after a space.
  void write(bool succeeded, std::string_view measurements = {});

 private:
  CallLine line_;
  bool is_recorded_, is_written_ = false;
  std::vector<CallLine> replayed_;
  uint64_t start_ns_ = 0, latency_ns_ = 0, host_ns_ = 0;
};

// From now on, `takes` sees each call before it is written, and returns whether to leave it out.
void offer_calls_to(bool (*takes)(const CallLine&));
void note_device(std::string_view name, uint64_t memory_B);
// Work goes to the device with this number or handle. A trace cannot tell several devices apart.
void note_device_in_use(uintptr_t device);
// The application has called a function that the description only watches.
void note_untraced(const char* name);

// Whether the present call came through a name with one of the description's `suffixes`.
inline thread_local bool has_suffix = false;

// Whether the tracer waits for each call's work, so that the call's time includes it.
bool is_awaiting();
void stop_awaiting();

// Looks in `library`, or else in all that the program has opened.
void* function_in(const char* library, const char* name);

// The SDK's own function. It is static because the search begins after the library that asks.
static inline void* real_function(const char* name, const char* library) {
  void* next = dlsym(RTLD_NEXT, name);
  return next ? next : function_in(library, name);
}

// For descriptions. Queues count from 1 as they are first seen, and the null handle is queue 0.
int queue_number(const void* handle);
// The next new queue may take this one's number.
void forget_queue(const void* handle);
// Returns how many events a queue has recorded, with so many more.
long count_records(int queue, int n_more);

// An event's place among those of its queue.
struct Record {
  int queue;
  long number;

  static Record made_in(int queue) { return {queue, count_records(queue, 1)}; }
  long n_later() const { return count_records(queue, 0) - number; }
};

// "untouched" if the system has yet to give the buffer its pages, and else "pageable".
const char* host_memory(const void* buffer, size_t size_B);

}  // namespace pimfast
