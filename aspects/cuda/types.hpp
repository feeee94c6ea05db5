// As much of the runtime's binary interface as pimfast needs, so that it builds without CUDA.
#pragma once

#include <cstddef>
#include <cstdint>

using Stream = void*;

struct Extent {
  unsigned x, y, z;

  uint64_t volume() const { return uint64_t{x} * y * z; }
};
