// Makes each blocking SDK call, at each size, for the tracer to time.
//   host N_DPUS N_RANKS REPETITIONS BYTES_PER_DPU...    one of the two counts is 0
//   host                                                prints the number of free ranks
#include <dpu.h>
#include <pimfast.h>
#include <string.h>

#include "sizes.h"

static void prepare_slices(struct dpu_set_t set, char* buffer, size_t bytes) {
  struct dpu_set_t dpu;
  DPU_FOREACH(set, dpu) {
    DPU_ASSERT(dpu_prepare_xfer(dpu, buffer));
    buffer += bytes;
  }
}

static void transfer(struct dpu_set_t set, const char* target, char* buffer, size_t bytes) {
  prepare_slices(set, buffer, bytes);
  DPU_ASSERT(dpu_push_xfer(set, DPU_XFER_TO_DPU, target, 0, bytes, DPU_XFER_DEFAULT));
  prepare_slices(set, buffer, bytes);
  DPU_ASSERT(dpu_push_xfer(set, DPU_XFER_FROM_DPU, target, 0, bytes, DPU_XFER_DEFAULT));
  DPU_ASSERT(dpu_broadcast_to(set, target, 0, buffer, bytes, DPU_XFER_DEFAULT));
  struct dpu_set_t first;
  DPU_FOREACH(set, first) break;
  DPU_ASSERT(dpu_copy_to(first, target, 0, buffer, bytes));
  DPU_ASSERT(dpu_copy_from(first, target, 0, buffer, bytes));
}

static void measure_size(struct dpu_set_t set, size_t bytes) {
  uint32_t n_dpus;
  DPU_ASSERT(dpu_get_nr_dpus(set, &n_dpus));
  if (n_dpus * bytes > MAX_TOTAL_BYTES) return;
  char* buffer = malloc(n_dpus * bytes);
  if (!buffer) {
    perror("microbenchmark");
    exit(EXIT_FAILURE);
  }
  memset(buffer, 1, n_dpus * bytes);  // Page faults are not the SDK's cost.
  transfer(set, DPU_MRAM_HEAP_POINTER_NAME, buffer, bytes);
  if (bytes <= MAX_WRAM_BYTES) transfer(set, "wram_buffer", buffer, bytes);
  free(buffer);
}

static int print_free_ranks(void) {
  struct dpu_set_t set;
  uint32_t n_ranks;
  DPU_ASSERT(dpu_alloc_ranks(DPU_ALLOCATE_ALL, NULL, &set));
  DPU_ASSERT(dpu_get_nr_ranks(set, &n_ranks));
  printf("%u\n", n_ranks);
  return dpu_free(set);
}

int main(int argc, char** argv) {
  if (argc < 4) return print_free_ranks();
  const uint32_t n_dpus = atoi(argv[1]), n_ranks = atoi(argv[2]);
  pimfast_kernel("empty");
  for (int repetition = 0; repetition < atoi(argv[3]); ++repetition) {
    struct dpu_set_t set;
    if (n_dpus) DPU_ASSERT(dpu_alloc(n_dpus, NULL, &set));
    if (n_ranks) DPU_ASSERT(dpu_alloc_ranks(n_ranks, NULL, &set));
    DPU_ASSERT(dpu_load(set, "kernel", NULL));
    for (char** bytes = argv + 4; *bytes; ++bytes) {
      DPU_ASSERT(dpu_launch(set, DPU_SYNCHRONOUS));
      measure_size(set, atol(*bytes));
    }
    DPU_ASSERT(dpu_sync(set));
    DPU_ASSERT(dpu_free(set));
  }
  return 0;
}
