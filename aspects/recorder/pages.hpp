// The state of the host's memory.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>

namespace pimfast {

// Whether the system has yet to give the buffer its pages. The middle one stands for all: an
// allocator may have written to those at the ends.
inline bool is_untouched(const void* buffer, size_t length) {
  static const uintptr_t page_B = sysconf(_SC_PAGESIZE);
  const uintptr_t page = (reinterpret_cast<uintptr_t>(buffer) + length / 2) / page_B * page_B;
  const int application_errno = errno;
  unsigned char state = 1;
  mincore(reinterpret_cast<void*>(page), 1, &state);
  errno = application_errno;
  return !(state & 1);
}

}  // namespace pimfast
