// One call of an SDK that a description gives. pimfast generates the code that uses this.
#pragma once

#include <dlfcn.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "../recorder/site.hpp"

namespace pimfast {

// In order: construct, `log` each argument, `start`, make the call, `stop`, and `write`.
class TracedCall {
 public:
  TracedCall(const char* name, Site site);
  TracedCall(const TracedCall&) = delete;
  ~TracedCall();

  // False for a call that the SDK or a hook makes within another, and where nothing is traced.
  bool is_recorded() const { return is_recorded_; }

  void name_kernel(std::string_view kernel) { kernel_ = kernel; }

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

  void start();
  void stop();
  // `measurements` are further pairs, each after a space.
  void write(bool succeeded, std::string_view measurements = {});

 private:
  void log_number(const char* key, double number);

  const char* name_;
  Site site_;
  bool is_recorded_;
  std::string kernel_, arguments_;
  uint64_t start_ns_ = 0, latency_ns_ = 0, host_ns_ = 0;
};

// Whether the tracer waits for each call's work, so that the call's time includes it.
bool is_awaiting();
void stop_awaiting();

void* function_in(const char* library, const char* name);

// The SDK's own function. If it is not in the program's scope, `library` is searched. It is static
// because the search begins after the library that asks.
static inline void* real_function(const char* name, const char* library) {
  void* next = dlsym(RTLD_NEXT, name);
  return next ? next : function_in(library, name);
}

// For descriptions. Queues count from 1 as they are first seen, and the null handle is queue 0.
int queue_number(const void* handle);
// The next new queue may take this one's number.
void forget_queue(const void* handle);
// "untouched" if the system has yet to give the buffer its pages, and else "pageable".
const char* host_memory(const void* buffer, size_t size_B);

}  // namespace pimfast
