// What the description of OpenCL cannot say as data.
#pragma once

#include <algorithm>
#include <optional>
#include <string>

#include "../described/call.hpp"
#include "../described/known.hpp"
#include "events.hpp"
#include "runtime.hpp"

#ifdef PIMFAST_DERIVING
#include "stand_ins.hpp"
#endif

namespace {

// Of cl_mem_flags.
constexpr uint64_t kUseHostPointer = 1 << 3, kAllocateHostPointer = 1 << 4,
                   kCopyHostPointer = 1 << 5;
// Of cl_map_flags.
constexpr uint64_t kMapToRead = 1, kMapToOverwrite = 1 << 2;

struct BufferState {
  size_t size_B;
  uint64_t flags;
  // The end of the furthest write.
  size_t written_B;
};

struct Mapping {
  size_t size_B;
  bool is_written, is_pinned;
};

using Buffers = pimfast::Known<BufferState>;
using Mappings = pimfast::Known<Mapping>;
using Retentions = pimfast::Known<unsigned>;

size_t copied_B(uint64_t flags, size_t size_B) { return flags & kCopyHostPointer ? size_B : 0; }

const char* host_buffer(uint64_t flags) {
  return flags & kCopyHostPointer ? "copied" : flags & kUseHostPointer ? "used" : "none";
}

void note_buffer(Buffer buffer, uint64_t flags, size_t size_B) {
  Retentions::erase(buffer);
  Buffers::set(buffer, {size_B, flags, flags & (kCopyHostPointer | kUseHostPointer) ? size_B : 0});
}

BufferState state_of(Buffer buffer) { return Buffers::at(buffer).value_or(BufferState{}); }

// The C++ bindings retain and release a buffer with each copy of its handle.
size_t freed_B(Buffer buffer) {
  return Retentions::at(buffer).value_or(0) ? 0 : state_of(buffer).size_B;
}

const char* host_buffer_of(Buffer buffer) { return host_buffer(state_of(buffer).flags); }

// A runtime may give a buffer its memory only when that is first written to.
const char* written(Buffer buffer, size_t offset_B, size_t size_B) {
  BufferState state = state_of(buffer);
  const bool is_fresh = offset_B + size_B / 2 >= state.written_B;
  state.written_B = std::max(state.written_B, offset_B + size_B);
  Buffers::set(buffer, state);
  return is_fresh ? "fresh" : "used";
}

void note_mapping(const void* address, Buffer buffer, uint64_t flags, size_t size_B) {
  const bool is_pinned = state_of(buffer).flags & kAllocateHostPointer;
  Mappings::set(address, {size_B, flags != kMapToRead, is_pinned});
}

size_t fetched_B(uint64_t flags, size_t size_B) { return flags & kMapToOverwrite ? 0 : size_B; }

size_t written_back_B(const void* address) {
  const Mapping mapping = Mappings::at(address).value_or(Mapping{});
  return mapping.is_written ? mapping.size_B : 0;
}

// Mapping a buffer that the runtime has allocated on the host is the usual way to pin memory.
const char* host_memory(const void* address, size_t size_B) {
  const auto entry = Mappings::at_or_before(address);
  const auto number = [](const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); };
  const bool is_mapped = entry && number(address) - number(entry->first) < entry->second.size_B;
  return is_mapped && entry->second.is_pinned ? "pinned" : pimfast::host_memory(address, size_B);
}

// 1 where the runtime is left to choose the sizes.
size_t product(unsigned n_dimensions, const size_t* sizes) {
  size_t total = 1;
  for (unsigned index = 0; sizes && index < n_dimensions; ++index) total *= sizes[index];
  return total;
}

size_t n_groups(unsigned n_dimensions, const size_t* global, const size_t* local) {
  size_t total = 1;
  for (unsigned index = 0; global && index < n_dimensions; ++index) {
    const size_t group = local && local[index] ? local[index] : 1;
    total *= (global[index] + group - 1) / group;
  }
  return total;
}

void note_retention(const void* object) {
  Retentions::set(object, Retentions::at(object).value_or(0) + 1);
}

bool is_last_release(const void* object) {
  const unsigned n_retained = Retentions::at(object).value_or(0);
  n_retained ? Retentions::set(object, n_retained - 1) : Retentions::erase(object);
  return n_retained == 0;
}

}  // namespace
