// What a host asks of OpenCL before it starts, for deriving. The machine has one device.
#pragma once

#include "../derivation/described.hpp"

static int give_one(void** handles, unsigned* count) {
  if (handles) handles[0] = malloc(1);
  if (count) *count = 1;
  return 0;
}

extern "C" int clGetPlatformIDs(unsigned, void** platforms, unsigned* count) {
  return give_one(platforms, count);
}

extern "C" int clGetDeviceIDs(void*, uint64_t, unsigned, void** devices, unsigned* count) {
  return give_one(devices, count);
}
