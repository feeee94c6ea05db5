// What the parts of the null device share. It is a GPU that holds memory and runs no kernel, and it
// is preloaded in front of the real runtime, whose other functions fail for want of a driver.
#pragma once

#include <functional>

#include "../../described/call.hpp"
#include "../../described/known.hpp"
#include "../h200.hpp"
#include "../types.hpp"

// Gives a function the name that it has in a program with a default stream for each thread.
#define ALSO_WITH(suffix, name) \
  extern "C" decltype(name) name##suffix __attribute__((alias(#name)));

namespace null_device {

constexpr int kSuccess = 0, kInvalidValue = 1, kOutOfMemory = 2, kInvalidConfiguration = 9;
constexpr int kInvalidSymbol = 13, kInvalidDevice = 101, kIllegalState = 401;
constexpr int kUnsupportedInCapture = 900;

// Returns the error, and keeps it for cudaGetLastError.
int fail(int error);
int runtime_major_version();

template <class Value>
int give(Value* place, Value value) {
  if (place) *place = value;
  return kSuccess;
}

// Does some work at once, or else each time that the graph runs into which the stream is captured.
int enqueue(Stream stream, std::function<int()> work);

int check_launch(const void* kernel, Extent grid, Extent block, size_t shared_B);
// Stands for running a kernel.
int skip_kernel();

int allocate_managed(void** address, size_t size_B);
void note_variable(const void* address, size_t size_B);
// From now on, what the host reads of the device consists of this byte.
void make_up_results(unsigned char byte);
int copy(void* to, const void* from, size_t size_B);
int copy(const Copy3D& box);
int fill(char* address, size_t pitch_B, int value, size_t width_B, size_t height);

}  // namespace null_device
