// A database of one column, whose queries run on DPUs. Each answer is checked on the CPU.
//   host N_RANKS N_ELEMENTS OPERATION...
#include <dpu.h>
#include <pimfast.h>
#include <string.h>

#include "query.h"

#define INSERTED_ELEMENTS 4096
#define LIMIT 250
#define PADDING UINT64_MAX  // Matches no query.

static struct dpu_set_t dpus;
static uint32_t n_dpus;
static uint64_t* column;
static size_t n_elements, blocks_per_dpu;
static bool data_on_dpus;

static void require(bool condition, const char* otherwise) {
  if (condition) return;
  fprintf(stderr, "host: %s\n", otherwise);
  exit(EXIT_FAILURE);
}

static size_t divide_up(size_t amount, size_t parts) { return (amount + parts - 1) / parts; }
static size_t bytes_per_dpu(void) { return blocks_per_dpu * BLOCK_ELEMENTS * sizeof *column; }

static void* resize(void* memory, size_t bytes) {
  memory = realloc(memory, bytes);
  require(memory != NULL, "out of memory");
  return memory;
}

// Gives each DPU its own slice of `buffer` for the next transfer.
static void prepare_slices(void* buffer, size_t slice_bytes) {
  struct dpu_set_t dpu;
  uint32_t index;
  DPU_FOREACH(dpus, dpu, index) {
    DPU_ASSERT(dpu_prepare_xfer(dpu, (char*)buffer + index * slice_bytes));
  }
}

static uint64_t count_on_cpu(void) {
  uint64_t n_matches = 0;
  for (size_t i = 0; i < n_elements; ++i) n_matches += column[i] < LIMIT;
  return n_matches;
}

// A longer column is divided differently, so the DPUs' copy becomes useless.
static void insert(size_t n_new) {
  blocks_per_dpu = divide_up(divide_up(n_elements + n_new, n_dpus), BLOCK_ELEMENTS);
  column = resize(column, n_dpus * bytes_per_dpu());
  for (size_t i = n_elements; i < n_dpus * blocks_per_dpu * BLOCK_ELEMENTS; ++i) {
    column[i] = i < n_elements + n_new ? i * 7919 % 1000 : PADDING;
  }
  n_elements += n_new;
  data_on_dpus = false;
}

static void run_query(enum operation operation) {
  if (!data_on_dpus) {
    prepare_slices(column, bytes_per_dpu());
    DPU_ASSERT(dpu_push_xfer(dpus, DPU_XFER_TO_DPU, DPU_MRAM_HEAP_POINTER_NAME, 0, bytes_per_dpu(),
                             DPU_XFER_DEFAULT));
    data_on_dpus = true;
  }
  const struct query query = {operation, blocks_per_dpu, LIMIT};
  DPU_ASSERT(dpu_broadcast_to(dpus, "query", 0, &query, sizeof query, DPU_XFER_DEFAULT));
  DPU_ASSERT(dpu_launch(dpus, DPU_SYNCHRONOUS));
}

static void count(void) {
  run_query(COUNT);
  uint64_t* counts = resize(NULL, n_dpus * sizeof *counts);
  prepare_slices(counts, sizeof *counts);
  DPU_ASSERT(
      dpu_push_xfer(dpus, DPU_XFER_FROM_DPU, "n_matches", 0, sizeof *counts, DPU_XFER_DEFAULT));
  uint64_t n_matches = 0;
  for (uint32_t dpu = 0; dpu < n_dpus; ++dpu) n_matches += counts[dpu];
  require(n_matches == count_on_cpu(), "wrong count");
  free(counts);
}

static void select_rows(void) {
  run_query(SELECT);
  const size_t slice_bytes = blocks_per_dpu * sizeof(uint64_t);
  uint64_t* selection = resize(NULL, n_dpus * slice_bytes);
  prepare_slices(selection, slice_bytes);
  DPU_ASSERT(dpu_push_xfer(dpus, DPU_XFER_FROM_DPU, DPU_MRAM_HEAP_POINTER_NAME, bytes_per_dpu(),
                           slice_bytes, DPU_XFER_DEFAULT));
  for (size_t i = 0; i < n_elements; ++i) {
    const bool selected = selection[i / BLOCK_ELEMENTS] >> i % BLOCK_ELEMENTS & 1;
    require(selected == (column[i] < LIMIT), "wrong selection");
  }
  free(selection);
}

// The host reads the result back, since a later insert starts from the host's copy.
static void update(void) {
  run_query(UPDATE);
  prepare_slices(column, bytes_per_dpu());
  DPU_ASSERT(dpu_push_xfer(dpus, DPU_XFER_FROM_DPU, DPU_MRAM_HEAP_POINTER_NAME, 0, bytes_per_dpu(),
                           DPU_XFER_DEFAULT));
  require(count_on_cpu() == 0, "wrong update");
}

static void perform(const char* operation) {
  if (strcmp(operation, "count") == 0) {
    count();
  } else if (strcmp(operation, "select") == 0) {
    select_rows();
  } else if (strcmp(operation, "update") == 0) {
    update();
  } else {
    require(strcmp(operation, "insert") == 0, "operations are count, select, update and insert");
    insert(INSERTED_ELEMENTS);
  }
}

int main(int argc, char** argv) {
  require(argc > 3 && atol(argv[2]) > 0, "usage: host N_RANKS N_ELEMENTS OPERATION...");
  const int n_ranks = atoi(argv[1]);
  DPU_ASSERT(dpu_alloc_ranks(n_ranks, NULL, &dpus));
  DPU_ASSERT(dpu_load(dpus, "kernel", NULL));
  DPU_ASSERT(dpu_get_nr_dpus(dpus, &n_dpus));
  insert(atol(argv[2]));

  for (char** operation = argv + 3; *operation; ++operation) {
    pimfast_begin("DB", "n_ranks=%d n_elements=%zu e_op=%s b_data_on_dpus=%d", n_ranks, n_elements,
                  *operation, data_on_dpus);
    perform(*operation);
    pimfast_end();
  }

  DPU_ASSERT(dpu_free(dpus));
  free(column);
  return 0;
}
