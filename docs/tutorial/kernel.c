// Counts this DPU's values that lie below a limit.
#include <barrier.h>
#include <defs.h>
#include <mram.h>

#include "column.h"

__host uint32_t n_values, limit, count;
__dma_aligned uint32_t blocks[NR_TASKLETS][BLOCK_VALUES];
uint32_t counts[NR_TASKLETS];
BARRIER_INIT(all_counted, NR_TASKLETS);

int main(void) {
  __mram_ptr const uint32_t* column = DPU_MRAM_HEAP_POINTER;
  uint32_t* block = blocks[me()];
  uint32_t own = 0;
  for (uint32_t i = me() * BLOCK_VALUES; i < n_values; i += NR_TASKLETS * BLOCK_VALUES) {
    mram_read(column + i, block, sizeof blocks[0]);
    own += count_below(block, BLOCK_VALUES, limit);
  }
  counts[me()] = own;
  barrier_wait(&all_counted);
  if (me() == 0) {
    count = 0;
    for (int tasklet = 0; tasklet < NR_TASKLETS; ++tasklet) count += counts[tasklet];
  }
}
