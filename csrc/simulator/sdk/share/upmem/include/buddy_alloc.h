// Blocks of any size that can be freed.
#pragma once

#include <stddef.h>

void buddy_init(size_t pool_bytes);
void buddy_reset(void);
void* buddy_alloc(size_t bytes);
void* buddy_realloc(void* block, size_t bytes);
void buddy_free(void* block);
