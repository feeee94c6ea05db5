// What nvcc's own host code calls around a launch, for deriving. A log has none of these.
#pragma once

#include "types.hpp"

static struct {
  Extent grid, block;
  Stream stream;
} configuration;

extern "C" unsigned __cudaPushCallConfiguration(Extent grid, Extent block, size_t, Stream stream) {
  configuration = {grid, block, stream};
  return 0;
}

extern "C" int __cudaPopCallConfiguration(Extent* grid, Extent* block, size_t* shared_B,
                                          Stream* stream) {
  *grid = configuration.grid, *block = configuration.block, *stream = configuration.stream;
  *shared_B = 0;
  return 0;
}

extern "C" int cudaGetDeviceCount(int* count) { return *count = 1, 0; }
