// Blocks of one size that can be freed.
#pragma once

typedef void** fsb_allocator_t;

fsb_allocator_t fsb_alloc(unsigned block_bytes, unsigned n_blocks);
void* fsb_get(fsb_allocator_t pool);
void fsb_free(fsb_allocator_t pool, void* block);
