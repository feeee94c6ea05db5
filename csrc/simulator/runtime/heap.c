#include <alloc.h>
#include <atomic_bit.h>
#include <seqread.h>
#include <string.h>

#include "layout.h"
#include "tasklets.h"

enum { WORD_BYTES = 8, BUDDY_UNIT_BYTES = 32 };

extern char pimfast_heap_begin[];

// In WRAM, since each DPU has its own.
static __section(".pimfast.wram") struct {
  char* pool;
  size_t units;
  uint16_t* blocks;  // For each unit, the size in units of the block that starts there.
} buddy;

// The SDK's names, for kernels with an allocator of their own. They see the pointer's low half.
__section(".pimfast.wram") char* pimfast_heap_top
    __asm__("__sys_heap_pointer") = pimfast_heap_begin;
ATOMIC_BIT_INIT(__heap_pointer);
__attribute__((weak, alias("mem_alloc"))) void* mem_alloc_nolock(size_t bytes);

void* pimfast_alloc_aligned(size_t bytes, size_t alignment) {
  pimfast_enter();
  char* block = pimfast_heap_top + -(uintptr_t)pimfast_heap_top % alignment;
  if (bytes > WRAM_BYTES || block - pimfast_heap_begin + bytes > WRAM_BYTES) {
    pimfast_fault("asked for %zu bytes, but the WRAM heap is full", bytes);
  }
  pimfast_heap_top = block + bytes;
  pimfast_leave();
  return block;
}

void* mem_alloc(size_t bytes) { return pimfast_alloc_aligned(bytes, WORD_BYTES); }

void* mem_reset(void) {
  memset(&buddy, 0, sizeof buddy);
  return pimfast_heap_top = pimfast_heap_begin;
}

// The pool is the head of a list that runs through the free blocks.
fsb_allocator_t fsb_alloc(unsigned block_bytes, unsigned n_blocks) {
  const size_t stride = block_bytes ? (block_bytes + WORD_BYTES - 1ul) & -WORD_BYTES : WORD_BYTES;
  fsb_allocator_t pool = mem_alloc(sizeof *pool + stride * n_blocks);
  *pool = NULL;
  while (n_blocks-- > 0) fsb_free(pool, (char*)(pool + 1) + stride * n_blocks);
  return pool;
}

void* fsb_get(fsb_allocator_t pool) {
  pimfast_enter();
  void** block = *pool;
  if (block) *pool = *block;
  pimfast_leave();
  return block;
}

void fsb_free(fsb_allocator_t pool, void* block) {
  pimfast_enter();
  *(void**)block = *pool;
  *pool = block;
  pimfast_leave();
}

void buddy_init(size_t pool_bytes) {
  pimfast_enter();
  if (!buddy.pool) {
    buddy.pool = mem_alloc(pool_bytes);
    buddy.units = pool_bytes / BUDDY_UNIT_BYTES;
    buddy.blocks = mem_alloc(buddy.units * sizeof *buddy.blocks);
    buddy_reset();
  }
  pimfast_leave();
}

void buddy_reset(void) { memset(buddy.blocks, 0, buddy.units * sizeof *buddy.blocks); }

// Returns the first free run of `units` that starts at a multiple of its size, or the pool's end.
static size_t find_free_units(size_t units) {
  size_t start = 0;
  for (size_t unit = 0; unit < buddy.units && unit < start + units; ++unit) {
    const size_t end = unit + buddy.blocks[unit];
    if (end > unit && end > start) start = (end + units - 1) / units * units;
  }
  return start + units <= buddy.units ? start : buddy.units;
}

void* buddy_alloc(size_t bytes) {
  if (bytes == 0 || bytes > WRAM_BYTES) return NULL;
  size_t units = 1;
  while (units * BUDDY_UNIT_BYTES < bytes) units *= 2;
  pimfast_enter();
  const size_t start = find_free_units(units);
  if (start < buddy.units) buddy.blocks[start] = units;
  pimfast_leave();
  return start < buddy.units ? buddy.pool + start * BUDDY_UNIT_BYTES : NULL;
}

static uint16_t* units_of(void* block) {
  return &buddy.blocks[((char*)block - buddy.pool) / BUDDY_UNIT_BYTES];
}

void buddy_free(void* block) {
  if (block) *units_of(block) = 0;
}

void* buddy_realloc(void* block, size_t bytes) {
  const size_t old_bytes = block ? *units_of(block) * BUDDY_UNIT_BYTES : 0;
  if (bytes > 0 && bytes <= old_bytes) return block;
  void* moved = buddy_alloc(bytes);
  if (moved && block) memcpy(moved, block, old_bytes);
  if (moved || bytes == 0) buddy_free(block);
  return moved;
}
