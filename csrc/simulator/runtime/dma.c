#include <mram_unaligned.h>
#include <stdio.h>
#include <string.h>

#include "layout.h"
#include "tasklets.h"

enum { WORD_BYTES = 8, MAX_DMA_BYTES = 2048 };

static __section(".pimfast.virtual_locks") uint8_t update_lock;
static uint64_t updated_word;

// The DMA engine drops the low three bits of a size, and working kernels rely on that.
static unsigned whole_words(unsigned bytes, const char* function) {
  static bool warned;
  if (bytes > MAX_DMA_BYTES) pimfast_fault("called %s for %u bytes, above 2048", function, bytes);
  if ((bytes % WORD_BYTES != 0 || bytes == 0) && !warned) {
    warned = true;
    dprintf(2, "pimfast simulator: warning: %s of %u bytes %s\n", function, bytes,
            bytes < WORD_BYTES ? "moves nothing here, but can move 2048 bytes on a DPU"
                               : "is cut to a multiple of 8");
  }
  return bytes - bytes % WORD_BYTES;
}

// It drops those of an address too. High bits go as well, as gcc's pointers to MRAM have them.
static char* in_mram(const void* pointer, unsigned bytes, const char* function) {
  const uint32_t offset = (uintptr_t)pointer % MRAM_ADDRESS / WORD_BYTES * WORD_BYTES;
  if ((uint64_t)offset + bytes > MRAM_BYTES) {
    pimfast_fault("called %s at 0x%zx, outside MRAM", function, (size_t)pointer);
  }
  return (char*)MRAM_ADDRESS + offset;
}

static char* in_wram(const void* pointer, unsigned bytes, const char* function) {
  static bool warned;
  const uintptr_t address = (uintptr_t)pointer, start = address - address % WORD_BYTES;
  // Stacks and constants lie below the slot.
  if (start >= SLOT_ADDRESS && start + bytes > pimfast_wram_end()) {
    pimfast_fault("called %s for %u bytes at 0x%zx, beyond the end of WRAM", function, bytes,
                  address - SLOT_ADDRESS);
  }
  if (start != address && !warned) {
    warned = true;
    dprintf(2, "pimfast simulator: warning: %s rounds a WRAM address down to a multiple of 8\n",
            function);
  }
  return (char*)start;
}

void mram_read(const void* mram, void* wram, unsigned bytes) {
  pimfast_enter();
  bytes = whole_words(bytes, __func__);
  memmove(in_wram(wram, bytes, __func__), in_mram(mram, bytes, __func__), bytes);
  pimfast_report(PIMFAST_DMA_READ, (uintptr_t)mram, bytes);
  pimfast_yield();
  pimfast_leave();
}

void mram_write(const void* wram, void* mram, unsigned bytes) {
  pimfast_enter();
  bytes = whole_words(bytes, __func__);
  memmove(in_mram(mram, bytes, __func__), in_wram(wram, bytes, __func__), bytes);
  pimfast_report(PIMFAST_DMA_WRITE, (uintptr_t)mram, bytes);
  pimfast_yield();
  pimfast_leave();
}

static unsigned misalignment(const void* address) { return (uintptr_t)address % WORD_BYTES; }

static unsigned covering_bytes(const void* mram, unsigned bytes) {
  return (misalignment(mram) + bytes + WORD_BYTES - 1) / WORD_BYTES * WORD_BYTES;
}

void* mram_read_unaligned(const void* mram, void* wram, unsigned bytes) {
  mram_read(mram, wram, covering_bytes(mram, bytes));
  return (char*)wram + misalignment(mram);
}

void mram_write_unaligned(const void* wram, void* mram, unsigned bytes) {
  if (misalignment(mram) == 0 && bytes % WORD_BYTES == 0) return mram_write(wram, mram, bytes);
  if (misalignment(wram) != misalignment(mram)) {
    pimfast_fault("called %s with addresses that differ modulo 8: %u in WRAM and %u in MRAM",
                  __func__, misalignment(wram), misalignment(mram));
  }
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
