// A Kokkos Tools connector. Kokkos looks these functions up by name, so its headers are not needed.
// While a tool is loaded, Kokkos waits for the device at both ends of each kernel and region.
#include <link.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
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
  const std::thread::id thread = std::this_thread::get_id();
};

// The work that has begun. A back end with tasks may report its end from another thread.
// These are pointers, since a static View's destructor runs kernels after those of other objects.
std::mutex mutex;
auto* const unfinished = new std::vector<Work*>;
thread_local std::vector<Span>* regions = nullptr;
void (*fence)(uint32_t device) = nullptr;

std::vector<Work*>::iterator own_work() {
  const auto is_own = [](const Work* work) { return work->thread == std::this_thread::get_id(); };
  return std::find_if(unfinished->begin(), unfinished->end(), is_own);
}

// Null within other work.
Work* open_work(const char* name, const void* caller) {
  const std::lock_guard lock(mutex);
  if (const auto own = own_work(); own != unfinished->end()) {
    ++(*own)->n_within;
    return nullptr;
  }
  TracedCall::disown();
  Work* const work = unfinished->emplace_back(new Work(name, caller));
  return work->call.is_recorded() ? work : nullptr;
}

void start_work(Work& work, std::string_view label) {
  work.span.emplace("kernel", label, regions ? regions->size() : 0);
  work.call.start();
}

void close_work() {
  const std::lock_guard lock(mutex);
  if (unfinished->empty()) return;
  const auto place = own_work() == unfinished->end() ? unfinished->begin() : own_work();
  Work* const work = *place;
  if (work->n_within-- > 0) return;
  unfinished->erase(place);
  if (work->span) {
    work->call.stop();
    work->span->stop();
    work->call.write(true);
    work->span->write();
  }
  delete work;
}

// A device's number has its kind in its highest byte. These kinds are the host's.
bool runs_on_host(uint32_t device) {
  enum { kSerial = 0, kOpenMp = 1, kHpx = 5, kThreads = 6 };
  const uint32_t kind = device >> 24;
  return kind == kSerial || kind == kOpenMp || kind == kHpx || kind == kThreads;
}

void launch(const char* pattern, const char* label, uint32_t device, uint64_t* id,
            const void* caller) {
  *id = 0;
  if (Work* work = open_work("kokkos_launch", caller)) {
    work->call.line().kernel = label;
    work->call.line().log("pattern", pattern);
    work->call.line().log("runs_on", runs_on_host(device) ? "host" : "device");
    start_work(*work, label);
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

int knows_new_variable(dl_phdr_info* file, size_t, void*) {
  constexpr std::string_view kName = "KOKKOS_TOOLS_LIBS";
  if (*file->dlpi_name && !strstr(file->dlpi_name, "kokkos")) return false;
  for (const auto* part = file->dlpi_phdr; part < file->dlpi_phdr + file->dlpi_phnum; ++part) {
    const auto* start = reinterpret_cast<const char*>(file->dlpi_addr + part->p_vaddr);
    const bool is_readable = part->p_type == PT_LOAD && part->p_flags & PF_R;
    if (is_readable && std::string_view(start, part->p_filesz).find(kName) != kName.npos)
      return true;
  }
  return false;
}

// Older versions of Kokkos find their tool by another variable, of which newer ones warn.
[[gnu::constructor]] void name_tool() {
  const char* tool = getenv("KOKKOS_TOOLS_LIBS");
  if (!tool) return;
  dl_iterate_phdr(knows_new_variable, nullptr) ? unsetenv("KOKKOS_PROFILE_LIBRARY")
                                               : setenv("KOKKOS_PROFILE_LIBRARY", tool, true);
}

}  // namespace

extern "C" {

void kokkosp_init_library(int, uint64_t, uint32_t, void*) {
  if (is_recording()) note_activity();
}

void kokkosp_provide_tool_programming_interface(uint32_t n_actions, Actions actions) {
  if (n_actions > 0) fence = actions.fence;
}

void kokkosp_begin_parallel_for(const char* label, uint32_t device, uint64_t* id) {
  launch("for", label, device, id, __builtin_return_address(0));
}

void kokkosp_begin_parallel_reduce(const char* label, uint32_t device, uint64_t* id) {
  launch("reduce", label, device, id, __builtin_return_address(0));
}

void kokkosp_begin_parallel_scan(const char* label, uint32_t device, uint64_t* id) {
  launch("scan", label, device, id, __builtin_return_address(0));
}

void kokkosp_end_parallel_for(uint64_t) { close_work(); }

void kokkosp_end_parallel_reduce(uint64_t) { close_work(); }

void kokkosp_end_parallel_scan(uint64_t) { close_work(); }

void kokkosp_begin_deep_copy(Space to, const char* target, const void* target_data, Space from,
                             const char* source, const void* source_data, uint64_t size_B) {
  if (Work* work = open_work("kokkos_deep_copy", __builtin_return_address(0))) {
    // Kokkos skips a copy of a View to itself, as to its mirror on a host back end.
    work->call.line().log("payload_B", target_data && target_data == source_data ? 0 : size_B);
    work->call.line().log("direction", direction(to, from, source));
    start_work(*work, std::string("deep_copy to ") + target);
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
