// What a host asks of the runtime, and what nvcc's own code calls around a launch, for deriving.
// A log has none of these. The answers are the null device's, and runs refute them on another GPU.
#pragma once

#include "../derivation/report.h"
#include "h200.hpp"
#include "types.hpp"

static struct {
  Extent grid, block;
  Stream stream;
} configuration;

extern "C" {

unsigned __cudaPushCallConfiguration(Extent grid, Extent block, size_t, Stream stream) {
  configuration = {grid, block, stream};
  return 0;
}

int __cudaPopCallConfiguration(Extent* grid, Extent* block, size_t* shared_B, Stream* stream) {
  *grid = configuration.grid, *block = configuration.block, *stream = configuration.stream;
  *shared_B = 0;
  return 0;
}

int cudaGetDeviceCount(int* count) { return *count = 1, 0; }
int cudaGetDevice(int* device) { return *device = 0, 0; }
int cudaGetDeviceProperties(void* properties, int) { return h200::describe(properties, 13), 0; }
int cudaGetDeviceProperties_v2(void* properties, int) { return h200::describe(properties, 12), 0; }
int cudaDeviceGetAttribute(int* value, int wanted, int) {
  return *value = h200::attribute(wanted), 0;
}

int cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* n_blocks, const void*,
                                                           int n_threads, size_t shared_B,
                                                           unsigned) {
  return *n_blocks = h200::resident_blocks(n_threads, shared_B), 0;
}

}  // extern "C"
