// memcpy and its kin, as the DPU's C library has them.
#include <stdint.h>
#include <string.h>

#include "layout.h"

// A kernel's pointers to MRAM start at 0, and all its other memory lies above them.
static char* located(const void* pointer) {
  return (char*)((uintptr_t)pointer + ((uintptr_t)pointer < MRAM_BYTES ? MRAM_ADDRESS : 0));
}

// A source that overlaps the destination from below is repeated.
void* pimfast_library_memcpy(void* destination, const void* source, unsigned bytes) {
  char *to = located(destination), *from = located(source);
  if ((uintptr_t)to - (uintptr_t)from >= bytes) {
    memmove(to, from, bytes);
  } else {
    for (unsigned i = 0; i < bytes; ++i) to[i] = from[i];
  }
  return destination;
}

void pimfast_copy_forwards(char* to, const char* from, unsigned bytes) {
  pimfast_library_memcpy(to, from, bytes);
}

void* pimfast_library_memmove(void* to, const void* from, unsigned bytes) {
  memmove(located(to), located(from), bytes);
  return to;
}

void* pimfast_library_memset(void* area, int value, unsigned bytes) {
  memset(located(area), value, bytes);
  return area;
}
