// What the description of CUDA's runtime cannot say as data.
#pragma once

#include <cxxabi.h>

#include <atomic>
#include <cstdlib>
#include <memory>
#include <optional>
#include <string>

#include "../described/call.hpp"
#include "../described/known.hpp"
#include "types.hpp"

#ifdef PIMFAST_DERIVING
#include "stand_ins.hpp"
#endif

namespace {

enum class Memory { pageable, pinned, device };

struct Allocation {
  size_t size_B;
  Memory memory;
};

using Allocations = pimfast::Known<Allocation>;
using KernelNames = pimfast::Known<std::string>;
using StreamsOfEvents = pimfast::Known<Stream>;
using StreamFlags = pimfast::Known<unsigned>;

// The bits of a cudaMemcpyKind, unless it leaves the direction to the addresses.
constexpr int kToDevice = 1, kFromDevice = 2, kByAddress = 4;
constexpr unsigned kNonBlockingFlag = 1;
const Stream kLegacyStream = reinterpret_cast<Stream>(1);
// Stands for the address of a variable on the device.
const void* const kSymbol = reinterpret_cast<void*>(1);

int call_real(const char* name, void* argument) {
  return reinterpret_cast<int (*)(void*)>(pimfast::real_function(name, nullptr))(argument);
}

// The first call would otherwise take the hundreds of milliseconds of a new context.
void create_context() { [[maybe_unused]] static const int once = call_real("cudaFree", nullptr); }

void finish(Stream stream) {
  static void* const wait = pimfast::real_function("cudaStreamSynchronize", nullptr);
  reinterpret_cast<int (*)(Stream)>(wait)(stream);
}

void note_memory(const void* address, size_t size_B, Memory memory) {
  Allocations::set(address, {size_B, memory});
}

void forget_memory(const void* address) { Allocations::erase(address); }

size_t size_of(const void* address) {
  return Allocations::at(address).value_or(Allocation{}).size_B;
}

Memory memory_at(const void* address) {
  if (address == kSymbol) return Memory::device;
  const auto entry = Allocations::at_or_before(address);
  const auto number = [](const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); };
  const bool is_within = entry && number(address) - number(entry->first) < entry->second.size_B;
  return is_within ? entry->second.memory : Memory::pageable;
}

int stated_kind(const void* to, const void* from, int kind) {
  if (kind != kByAddress) return kind & (kToDevice | kFromDevice);
  return kToDevice * (memory_at(to) == Memory::device) +
         kFromDevice * (memory_at(from) == Memory::device);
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

int queue(Stream stream) { return stream == kLegacyStream ? 0 : pimfast::queue_number(stream); }

void note_stream(Stream stream, unsigned flags) {
  queue(stream);
  StreamFlags::set(stream, flags);
}

// A program without such streams logs nothing of them.
std::optional<bool> independent(Stream stream) {
  static std::atomic<bool> has_any = false;
  const bool is_independent = StreamFlags::at(stream).value_or(0) & kNonBlockingFlag;
  if (is_independent) has_any = true;
  return has_any ? std::optional(is_independent) : std::nullopt;
}

void note_event(const void* event, Stream stream) { StreamsOfEvents::set(event, stream); }

Stream stream_of(const void* event, Stream if_never_recorded = nullptr) {
  return StreamsOfEvents::at(event).value_or(if_never_recorded);
}

// Keeps the name and the template's arguments of `void name<...>(parameters)`.
std::string without_types(std::string name) {
  size_t start = 0, end = name.size();
  int depth = 0;
  for (size_t at = name.size(); at-- > 0 && start == 0;) {
    depth += (name[at] == ')' || name[at] == '>') - (name[at] == '(' || name[at] == '<');
    if (depth == 0 && name[at] == '(' && end == name.size()) end = at;
    if (depth == 0 && name[at] == ' ') start = at + 1;
  }
  return name.substr(start, end - start);
}

void note_kernel(const void* kernel, const char* mangled) {
  const std::unique_ptr<char, void (*)(void*)> name(
      abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr), free);
  const bool is_mangled = name && mangled[0] == '_';
  KernelNames::set(kernel, is_mangled ? without_types(name.get()) : mangled);
}

std::string kernel_name(const void* kernel) { return KernelNames::at(kernel).value_or(""); }

void note_handle(const void* handle, const void* kernel) {
  KernelNames::set(handle, kernel_name(kernel));
}

}  // namespace
