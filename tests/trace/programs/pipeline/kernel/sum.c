#include <defs.h>
#include <mram.h>

__host uint64_t n_values;
__host uint64_t sums[NR_TASKLETS];

int main(void) {
  __mram_ptr const uint64_t* values = DPU_MRAM_HEAP_POINTER;
  for (uint32_t i = me(); i < n_values; i += NR_TASKLETS) sums[me()] += values[i];
  return 0;
}
