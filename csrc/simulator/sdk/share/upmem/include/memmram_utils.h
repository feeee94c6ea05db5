// Rounding sizes for DMA.
#pragma once

#define DMA_ALIGNMENT 8
#define DMA_OFF_MASK 7
#define MRAM_CACHE_SIZE 8

#define ALIGN_MASK(value, low_bits) (~(low_bits) & ((value) + (low_bits)))
#define ALIGN(value, multiple) ALIGN_MASK(value, (multiple) - 1)
#define DMA_ALIGNED(bytes) ALIGN_MASK(bytes, DMA_OFF_MASK)
#define MIN(left, right) ((left) < (right) ? (left) : (right))
