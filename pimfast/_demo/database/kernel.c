#include <barrier.h>
#include <defs.h>
#include <mram.h>
#include <mutex.h>

#include "query.h"

__host struct query query;
__host uint64_t n_matches;

BARRIER_INIT(counter_reset, NR_TASKLETS);
MUTEX_INIT(counter_lock);
static __dma_aligned uint64_t buffers[NR_TASKLETS][BLOCK_ELEMENTS];

int main(void) {
  if (me() == 0) n_matches = 0;
  barrier_wait(&counter_reset);

  __mram_ptr uint64_t* column = DPU_MRAM_HEAP_POINTER;
  __mram_ptr uint64_t* selection = column + query.n_blocks * BLOCK_ELEMENTS;
  uint64_t* elements = buffers[me()];
  uint32_t own_matches = 0;
  for (uint32_t block = me(); block < query.n_blocks; block += NR_TASKLETS) {
    mram_read(column + block * BLOCK_ELEMENTS, elements, sizeof buffers[0]);
    __dma_aligned uint64_t matches = 0;
    for (int i = 0; i < BLOCK_ELEMENTS; ++i) {
      if (elements[i] >= query.limit) continue;
      ++own_matches;
      matches |= UINT64_C(1) << i;
      elements[i] += query.limit;
    }
    if (query.operation == SELECT) mram_write(&matches, selection + block, sizeof matches);
    if (query.operation == UPDATE && matches) {
      mram_write(elements, column + block * BLOCK_ELEMENTS, sizeof buffers[0]);
    }
  }

  mutex_lock(counter_lock);
  n_matches += own_matches;
  mutex_unlock(counter_lock);
  return 0;
}
