// A Kokkos Tools connector. Kokkos looks these functions up by name, so its headers are not needed.
// While a tool is loaded, Kokkos waits for the device at both ends of each kernel and region.
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <vector>

#include "../described/call.hpp"
#include "../recorder/log.hpp"
#include "../recorder/regions.hpp"

namespace pimfast::kokkos {

// Laid out as in Kokkos_Profiling_C_Interface.h.
struct Space {
  char name[64];
};
struct Actions {
  void (*fence)(uint32_t device);
  void (*padding[31])();
};

namespace {

// A kernel or a copy. Those that Kokkos runs within it are part of it.
struct Work {
  Work(const char* name, const void* caller) : call(name, Site::returning_to(caller)) {}

  TracedCall call;
  std::optional<Span> span;
  int n_within = 0;
};

// Pointers, since a static View's destructor runs kernels after those of thread-local objects.
thread_local Work* work = nullptr;
thread_local std::vector<Span>* regions = nullptr;
void (*fence)(uint32_t device) = nullptr;

// Null within other work.
TracedCall* open_work(const char* name, const void* caller) {
  if (work) {
    ++work->n_within;
    return nullptr;
  }
  work = new Work(name, caller);
  return work->call.is_recorded() ? &work->call : nullptr;
}

void start_work(std::string_view label) {
  work->span.emplace("kernel", label, regions ? regions->size() : 0);
  work->call.start();
}

void close_work() {
  if (!work || work->n_within-- > 0) return;
  if (work->span) {
    work->call.stop();
    work->span->stop();
    work->call.write(true);
    work->span->write();
  }
  delete work;
  work = nullptr;
}

void launch(const char* pattern, const char* label, uint64_t* id, const void* caller) {
  *id = 0;
  if (TracedCall* call = open_work("kokkos_launch", caller)) {
    call->name_kernel(label);
    call->log("pattern", pattern);
    start_work(label);
  }
}

// Pinned spaces have "Host" in their names too.
bool is_host(const Space& space) { return strstr(space.name, "Host"); }

const char* direction(const Space& to, const Space& from, std::string_view source) {
  // These are Kokkos's labels for the one value with which it fills a View in place.
  const bool is_fill = source == "Scalar" || source == "(none)";
  if (is_fill || is_host(to) == is_host(from)) return is_host(to) ? "on_host" : "on_device";
  return is_host(to) ? "from_device" : "to_device";
}

}  // namespace

extern "C" {

void kokkosp_init_library(int, uint64_t, uint32_t, void*) {
  if (is_recording()) note_activity();
}

void kokkosp_provide_tool_programming_interface(uint32_t n_actions, Actions actions) {
  if (n_actions > 0) fence = actions.fence;
}

void kokkosp_begin_parallel_for(const char* label, uint32_t, uint64_t* id) {
  launch("for", label, id, __builtin_return_address(0));
}

void kokkosp_begin_parallel_reduce(const char* label, uint32_t, uint64_t* id) {
  launch("reduce", label, id, __builtin_return_address(0));
}

void kokkosp_begin_parallel_scan(const char* label, uint32_t, uint64_t* id) {
  launch("scan", label, id, __builtin_return_address(0));
}

void kokkosp_end_parallel_for(uint64_t) { close_work(); }

void kokkosp_end_parallel_reduce(uint64_t) { close_work(); }

void kokkosp_end_parallel_scan(uint64_t) { close_work(); }

void kokkosp_begin_deep_copy(Space to, const char* target, const void*, Space from,
                             const char* source, const void*, uint64_t size_B) {
  if (TracedCall* call = open_work("kokkos_deep_copy", __builtin_return_address(0))) {
    call->log("payload_B", size_B);
    call->log("direction", direction(to, from, source));
    start_work(std::string("deep_copy to ") + target);
  }
}

void kokkosp_end_deep_copy() {
  if (fence && is_recording()) fence(0);  // Kokkos does not wait for an asynchronous copy.
  close_work();
}

void kokkosp_push_profile_region(const char* label) {
  if (!is_recording()) return;
  if (!regions) regions = new std::vector<Span>;
  regions->emplace_back("region", label, regions->size());
}

void kokkosp_pop_profile_region() {
  if (!regions) return;
  regions->back().stop();
  regions->back().write();
  regions->pop_back();
  if (!regions->empty()) return;
  delete regions;
  regions = nullptr;
}
}

}  // namespace pimfast::kokkos
