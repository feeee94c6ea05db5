// host N_DPUS N_VALUES N_QUERIES: moves a column to the DPUs once, then answers queries on it.
#include <dpu.h>

#include "column.h"

static uint64_t query(struct dpu_set_t set, uint32_t n_dpus, uint32_t limit) {
  struct dpu_set_t dpu;
  uint32_t index, counts[n_dpus];
  DPU_ASSERT(dpu_broadcast_to(set, "limit", 0, &limit, sizeof limit, DPU_XFER_DEFAULT));
  DPU_ASSERT(dpu_launch(set, DPU_SYNCHRONOUS));
  DPU_FOREACH(set, dpu, index) { DPU_ASSERT(dpu_prepare_xfer(dpu, &counts[index])); }
  DPU_ASSERT(dpu_push_xfer(set, DPU_XFER_FROM_DPU, "count", 0, sizeof *counts, DPU_XFER_DEFAULT));
  uint64_t total = 0;
  for (index = 0; index < n_dpus; ++index) total += counts[index];
  return total;
}

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  const uint32_t n_dpus = atoi(argv[1]), n_values = atoi(argv[2]), n_queries = atoi(argv[3]);
  const uint32_t share = (n_values + n_dpus - 1) / n_dpus;
  const uint32_t padded = (share + BLOCK_VALUES - 1) / BLOCK_VALUES * BLOCK_VALUES;
  uint32_t* column = malloc(sizeof *column * padded * n_dpus);
  for (uint32_t row = 0; row < padded * n_dpus; ++row) {
    column[row] = row < n_values ? value_at(row) : UINT32_MAX;
  }

  struct dpu_set_t set, dpu;
  uint32_t index;
  DPU_ASSERT(dpu_alloc(n_dpus, NULL, &set));
  DPU_ASSERT(dpu_load(set, "kernel", NULL));
  DPU_ASSERT(dpu_broadcast_to(set, "n_values", 0, &padded, sizeof padded, DPU_XFER_DEFAULT));
  DPU_FOREACH(set, dpu, index) { DPU_ASSERT(dpu_prepare_xfer(dpu, column + index * padded)); }
  DPU_ASSERT(dpu_push_xfer(set, DPU_XFER_TO_DPU, DPU_MRAM_HEAP_POINTER_NAME, 0,
                           sizeof *column * padded, DPU_XFER_DEFAULT));
  uint64_t answer = 0;
  for (uint32_t limit = 1; limit <= n_queries; ++limit) answer = query(set, n_dpus, limit);
  DPU_ASSERT(dpu_free(set));
  return answer != count_below(column, n_values, n_queries);
}
