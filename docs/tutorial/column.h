// What the host, the kernel and the CPU version share.
#pragma once

#include <stdint.h>

#define BLOCK_VALUES 256

static inline uint32_t value_at(uint64_t row) { return row * 7919 % 1000; }

static inline uint32_t count_below(const uint32_t* values, uint32_t n, uint32_t limit) {
  uint32_t count = 0;
  for (uint32_t i = 0; i < n; ++i) count += values[i] < limit;
  return count;
}
