// What the host asks of each DPU.
#pragma once

#include <stdint.h>

enum operation { COUNT, SELECT, UPDATE };

// One word of a selection has a bit for each element of a block.
#define BLOCK_ELEMENTS 64

// A DPU's MRAM holds its share of the column, then the selection.
struct query {
  uint32_t operation;
  uint32_t n_blocks;
  uint64_t limit;  // Elements below it match, and UPDATE adds it to them.
};
