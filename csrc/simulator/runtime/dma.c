#include <mram_unaligned.h>
#include <stdio.h>
#include <string.h>

#include "layout.h"
#include "tasklets.h"

enum { WORD_BYTES = 8, MAX_DMA_BYTES = 2048 };

static __atomic_bit uint8_t update_lock;
static uint64_t updated_word;

// The DMA engine drops the low three bits of a size, and working kernels rely on that.
static unsigned whole_words(unsigned bytes, const char* function) {
  static bool warned;
  if (bytes > MAX_DMA_BYTES) pimfast_fault("called %s for %u bytes, above 2048", function, bytes);
  if (bytes % WORD_BYTES != 0 && !warned) {
    warned = true;
    dprintf(2, "pimfast simulator: warning: %s of %u bytes is cut to a multiple of 8\n", function,
            bytes);
  }
  return bytes - bytes % WORD_BYTES;
}

// It drops those of an address too. High bits go as well: MRAM starts at 0 on a DPU, so kernels
// pass plain offsets, and even sums of two pointers.
static char* in_mram(const void* pointer, unsigned bytes, const char* function) {
  const uint32_t offset = (uintptr_t)pointer % MRAM_ADDRESS / WORD_BYTES * WORD_BYTES;
  if ((uint64_t)offset + bytes > MRAM_BYTES) {
    pimfast_fault("called %s at 0x%zx, outside MRAM", function, (size_t)pointer);
  }
  return (char*)MRAM_ADDRESS + offset;
}

void mram_read(const void* mram, void* wram, unsigned bytes) {
  pimfast_enter();
  bytes = whole_words(bytes, __func__);
  memmove(wram, in_mram(mram, bytes, __func__), bytes);
  pimfast_report(PIMFAST_DMA_READ, (uintptr_t)mram, bytes);
  pimfast_yield();
  pimfast_leave();
}

void mram_write(const void* wram, void* mram, unsigned bytes) {
  pimfast_enter();
  bytes = whole_words(bytes, __func__);
  memmove(in_mram(mram, bytes, __func__), wram, bytes);
  pimfast_report(PIMFAST_DMA_WRITE, (uintptr_t)mram, bytes);
  pimfast_yield();
  pimfast_leave();
}

static unsigned misalignment(const void* mram) { return (uintptr_t)mram % WORD_BYTES; }

static unsigned covering_bytes(const void* mram, unsigned bytes) {
  return (misalignment(mram) + bytes + WORD_BYTES - 1) / WORD_BYTES * WORD_BYTES;
}

void* mram_read_unaligned(const void* mram, void* wram, unsigned bytes) {
  mram_read(mram, wram, covering_bytes(mram, bytes));
  return (char*)wram + misalignment(mram);
}

void mram_write_unaligned(const void* wram, void* mram, unsigned bytes) {
  mutex_lock(&update_lock);
  pimfast_enter();
  const unsigned covered = covering_bytes(mram, bytes);
  memmove(in_mram(mram, covered, __func__) + misalignment(mram), wram, bytes);
  pimfast_report(PIMFAST_DMA_WRITE, (uintptr_t)mram, covered);
  pimfast_yield();
  pimfast_leave();
  mutex_unlock(&update_lock);
}

void* pimfast_begin_update(void* mram) {
  mutex_lock(&update_lock);
  return mram_read_unaligned(mram, &updated_word, 1);
}

void pimfast_end_update(void* mram) {
  mram_write(&updated_word, mram, WORD_BYTES);
  mutex_unlock(&update_lock);
}
