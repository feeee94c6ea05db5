// What the description of OpenCL cannot say as data. It builds without OpenCL's headers.
#pragma once

#include <algorithm>
#include <optional>
#include <string>

#include "../described/call.hpp"
#include "../described/known.hpp"

#ifdef PIMFAST_DERIVING
#include "stand_ins.hpp"
#endif

using Queue = void*;
using Buffer = void*;
using Event = void*;

namespace {

constexpr const char* kLibrary = "libOpenCL.so.1";
// Of cl_mem_flags.
constexpr uint64_t kUseHostPointer = 1 << 3, kCopyHostPointer = 1 << 5;

struct BufferState {
  size_t size_B;
  uint64_t flags;
  // The end of the furthest write.
  size_t written_B;
};

using Buffers = pimfast::Known<BufferState>;
using QueuesOfEvents = pimfast::Known<int, Event>;
using MappedSizes = pimfast::Known<size_t>;
using Retentions = pimfast::Known<unsigned>;

void finish(Queue queue) {
  static void* const wait = pimfast::real_function("clFinish", kLibrary);
  reinterpret_cast<int (*)(Queue)>(wait)(queue);
}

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

void note_event(const Event* event, Queue queue) {
  if (event) QueuesOfEvents::set(*event, pimfast::queue_number(queue));
}

// Nothing for no events, and -1 for those of several or unknown queues.
std::optional<int> queue_of(unsigned n_events, const Event* events) {
  std::optional<int> common;
  for (unsigned index = 0; events && index < n_events; ++index) {
    const int queue = QueuesOfEvents::at(events[index]).value_or(-1);
    common = common.value_or(queue) == queue ? queue : -1;
  }
  return common;
}

void note_mapping(const void* address, size_t size_B) { MappedSizes::set(address, size_B); }

size_t mapped_B(const void* address) { return MappedSizes::at(address).value_or(0); }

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

std::string kernel_name(void* kernel) {
  constexpr unsigned kFunctionName = 0x1190;
  static void* const ask = pimfast::real_function("clGetKernelInfo", kLibrary);
  char name[512] = "";
  reinterpret_cast<int (*)(void*, unsigned, size_t, void*, size_t*)>(ask)(
      kernel, kFunctionName, sizeof name, name, nullptr);
  return name;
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
