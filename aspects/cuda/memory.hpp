// What the tracer knows of each address: its kind of memory, its pool, and where its pages are.
#pragma once

#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <string>

#include "../described/call.hpp"
#include "../described/known.hpp"
#include "types.hpp"

namespace {

enum class Memory { pageable, pinned, device, managed };

struct Allocation {
  size_t size_B;
  Memory memory;
  size_t element_B;  // Of an array.
};

using Allocations = pimfast::Known<Allocation>;

// Stands for any address on the device, such as a variable's.
const void* const kOnDevice = reinterpret_cast<void*>(1);

// Kernels reach such memory without a call that says how much of it.
std::atomic<bool> has_managed_memory = false, has_mapped_memory = false;

void note_memory(const void* address, size_t size_B, Memory memory, size_t element_B = 1) {
  Allocations::set(address, {size_B, memory, element_B});
  WHEN_RUN(if (memory == Memory::managed) has_managed_memory = true);
}

void forget_memory(const void* address) { Allocations::erase(address); }

size_t size_of(const void* address) {
  return Allocations::at(address).value_or(Allocation{}).size_B;
}

Memory memory_at(const void* address) {
  if (address == kOnDevice) return Memory::device;
  const auto entry = Allocations::at_or_before(address);
  const auto number = [](const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); };
  const bool is_within = entry && number(address) - number(entry->first) < entry->second.size_B;
  return is_within ? entry->second.memory : Memory::pageable;
}

int stated_kind(const void* to, const void* from, int kind) {
  if (kind != kByAddress) return kind & (kToDevice | kFromDevice);
  return kToDevice * (memory_at(to) >= Memory::device) +
         kFromDevice * (memory_at(from) >= Memory::device);
}

const char* direction(const void* to, const void* from, int kind) {
  constexpr const char* kWords[] = {"on_host", "to_device", "from_device", "on_device"};
  return kWords[stated_kind(to, from, kind)];
}

const char* host_memory(const void* to, const void* from, size_t size_B, int kind) {
  kind = stated_kind(to, from, kind);
  if (kind == (kToDevice | kFromDevice)) return nullptr;
  const void* buffer = kind == kToDevice ? from : to;
  return memory_at(buffer) == Memory::pinned ? "pinned" : pimfast::host_memory(buffer, size_B);
}

const void* address_of(const CopyEnd& end) { return end.array ? kOnDevice : end.pointer.address; }

size_t payload_of(const Copy3D& box) {
  const void* array = box.to.array ? box.to.array : box.from.array;
  return box.extent.volume() *
         (array ? Allocations::at(array).value_or(Allocation{}).element_B : 1);
}

const char* direction(const Copy3D& box) {
  return direction(address_of(box.to), address_of(box.from), box.kind);
}

const char* host_memory(const Copy3D& box) {
  return host_memory(address_of(box.to), address_of(box.from), payload_of(box), box.kind);
}

// Returns the number of the device that this thread's calls go to, or -1.
int current_device() {
  static const auto ask = reinterpret_cast<int (*)(int*)>(dlsym(RTLD_NEXT, "cudaGetDevice"));
  int device = 0;
  return ask && !ask(&device) ? device : -1;
}

// Records what a trace lacks of a launch, in a graph or not. On a real device, the kernel's own
// time holds what it reads over the link.
void note_launch() {
  static const char* const settings = getenv("PIMFAST_SETTINGS");
  static const bool is_null =
      settings && std::string(settings).find("=simulator") != std::string::npos;
  if (has_managed_memory) pimfast::note_lack("managed", "");
  if (has_mapped_memory && is_null) pimfast::note_lack("mapped", "");
  pimfast::note_device_in_use(current_device());
}

// All pools count as one. It grows where it must, and shrinks to its threshold at each wait.
class Pool {
 public:
  static bool holds(size_t size_B) { return used_B_ + size_B <= reserved_B_; }
  static bool served(const void* address) { return Served::at(address).value_or(false); }

  static void take(const void* address, size_t size_B) {
    Served::set(address, holds(size_B));
    reserved_B_ = std::max<size_t>(reserved_B_, used_B_ += size_B);
  }

  static void give_back(const void* address) {
    if (Served::at(address)) used_B_ -= size_of(address);
    Served::erase(address);
  }

  static void set(int attribute, const void* value) {
    if (attribute == kReleaseThreshold) threshold_B_ = *static_cast<const uint64_t*>(value);
  }

  static void shrink(size_t kept_B = threshold_B_) {
    reserved_B_ = std::max<size_t>(used_B_, std::min<size_t>(reserved_B_, kept_B));
  }

 private:
  using Served = pimfast::Known<bool, Pool>;
  static inline std::atomic<size_t> used_B_ = 0, reserved_B_ = 0, threshold_B_ = 0;
};

struct Prefetch {
  size_t size_B;
  bool is_to_device;
};

using Prefetches = pimfast::Known<Prefetch>;

int runtime_major_version() {
  int version = 0;
  reinterpret_cast<int (*)(int*)>(pimfast::real_function("cudaRuntimeGetVersion", nullptr))(
      &version);
  return version / 1000;
}

// Before CUDA 13, a prefetch takes the number of a device and then its stream. Since then, and in
// the function that ends in _v2, it takes a cudaMemLocation, flags and the stream.
struct Destination {
  bool is_device;
  Stream stream;

  static Destination located(Location location, Stream stream) {
    constexpr int kDevice = 1;
    return {location.kind == kDevice, stream};
  }

  static Destination of(Location where, void* stream_or_flags, Stream stream) {
#ifndef PIMFAST_DERIVING
    static const bool is_numbered = runtime_major_version() < 13;
    if (is_numbered) return {where.kind >= 0, stream_or_flags};
#endif
    return located(where, stream);
  }

  const char* direction() const { return is_device ? "to_device" : "from_device"; }

  // Pages that the last prefetch has brought there already do not move again.
  size_t moved_B(const void* address, size_t size_B) const {
    const Prefetch last = Prefetches::at(address).value_or(Prefetch{});
    return last.is_to_device == is_device ? size_B - std::min(size_B, last.size_B) : size_B;
  }

  void reach(const void* address, size_t size_B) const {
    Prefetches::set(address, {size_B, is_device});
  }
};

}  // namespace
