#include <alloc.h>
#include <seqread.h>
#include <string.h>

#include "layout.h"
#include "tasklets.h"

enum { WORD_BYTES = 8, BUDDY_UNIT_BYTES = 32 };

extern char pimfast_heap_begin[];

// In WRAM, since each DPU has its own.
static __section(".pimfast.wram") struct {
  size_t used_bytes;
  char* buddy_pool;
  size_t buddy_units;
  uint16_t* buddy_blocks;  // For each unit, the size in units of the block that starts there.
} heap;

void* pimfast_alloc_aligned(size_t bytes, size_t alignment) {
  pimfast_enter();
  const uintptr_t free = (uintptr_t)pimfast_heap_begin + heap.used_bytes;
  char* block = (char*)((free + alignment - 1) / alignment * alignment);
  heap.used_bytes = block - pimfast_heap_begin + bytes;
  if (bytes > WRAM_BYTES || heap.used_bytes > WRAM_BYTES) {
    pimfast_fault("asked for %zu bytes, but the WRAM heap is full", bytes);
  }
  pimfast_leave();
  return block;
}

void* mem_alloc(size_t bytes) { return pimfast_alloc_aligned(bytes, WORD_BYTES); }

void* mem_reset(void) {
  memset(&heap, 0, sizeof heap);
  return pimfast_heap_begin;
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
  if (!heap.buddy_pool) {
    heap.buddy_pool = mem_alloc(pool_bytes);
    heap.buddy_units = pool_bytes / BUDDY_UNIT_BYTES;
    heap.buddy_blocks = mem_alloc(heap.buddy_units * sizeof *heap.buddy_blocks);
    buddy_reset();
  }
  pimfast_leave();
}

void buddy_reset(void) {
  memset(heap.buddy_blocks, 0, heap.buddy_units * sizeof *heap.buddy_blocks);
}

// Returns the first free run of `units` that starts at a multiple of its size, or the pool's end.
static size_t find_free_units(size_t units) {
  size_t start = 0;
  for (size_t unit = 0; unit < heap.buddy_units && unit < start + units; ++unit) {
    const size_t end = unit + heap.buddy_blocks[unit];
    if (end > unit && end > start) start = (end + units - 1) / units * units;
  }
  return start + units <= heap.buddy_units ? start : heap.buddy_units;
}

void* buddy_alloc(size_t bytes) {
  if (bytes == 0 || bytes > WRAM_BYTES) return NULL;
  size_t units = 1;
  while (units * BUDDY_UNIT_BYTES < bytes) units *= 2;
  pimfast_enter();
  const size_t start = find_free_units(units);
  if (start < heap.buddy_units) heap.buddy_blocks[start] = units;
  pimfast_leave();
  return start < heap.buddy_units ? heap.buddy_pool + start * BUDDY_UNIT_BYTES : NULL;
}

static uint16_t* units_of(void* block) {
  return &heap.buddy_blocks[((char*)block - heap.buddy_pool) / BUDDY_UNIT_BYTES];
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
