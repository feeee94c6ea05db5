// UPMEM's host library, as far as it decides which calls a log gets. recorder/calls.cpp logs them.
#include <dpu.h>

#include "report.h"

// The DPUs that have a buffer for the next transfer, and the last of those buffers.
static struct {
  uint32_t n_dpus;
  void* buffer;
} prepared;

// What this library keeps in the bytes of a dpu_set_t.
struct set {
  dpu_set_kind_t kind;
  uint32_t first_rank, n_ranks, n_dpus, n_allocated;
};

#define OWN(set_of_sdk) (*(struct set*)&(set_of_sdk))
#define LOG(name, on) (pimfast_call(name), pimfast_number("n_dpus", OWN(on).n_dpus))

static dpu_error_t allocate(uint32_t n_dpus, struct dpu_set_t* set) {
  const uint32_t n_ranks = pimfast_machine("ranks_for_dpus", n_dpus, 0);
  OWN(*set) = (struct set){DPU_SET_RANKS, 0, n_ranks, n_dpus, n_dpus};
  return DPU_OK;
}

dpu_error_t dpu_alloc(uint32_t n_dpus, const char* profile, struct dpu_set_t* set) {
  allocate(n_dpus == DPU_ALLOCATE_ALL ? pimfast_all_units() : n_dpus, set);
  LOG("dpu_alloc", *set);
  return DPU_OK;
}

dpu_error_t dpu_alloc_ranks(uint32_t n_ranks, const char* profile, struct dpu_set_t* set) {
  if (n_ranks == DPU_ALLOCATE_ALL) {
    n_ranks = pimfast_machine("ranks_for_dpus", pimfast_all_units(), 0);
  }
  pimfast_call("dpu_alloc_ranks");
  pimfast_number("n_ranks", n_ranks);
  return allocate(pimfast_machine("dpus_in_ranks", n_ranks, 0), set);
}

dpu_error_t dpu_free(struct dpu_set_t set) { return LOG("dpu_free", set), DPU_OK; }
dpu_error_t dpu_sync(struct dpu_set_t set) { return LOG("dpu_sync", set), DPU_OK; }
dpu_error_t dpu_log_read(struct dpu_set_t set, FILE* stream) { return DPU_OK; }

dpu_error_t dpu_status(struct dpu_set_t set, bool* done, bool* fault) {
  *done = true, *fault = false;
  return dpu_sync(set);
}

dpu_error_t dpu_get_nr_dpus(struct dpu_set_t set, uint32_t* n_dpus) {
  return *n_dpus = OWN(set).n_dpus, DPU_OK;
}

dpu_error_t dpu_get_nr_ranks(struct dpu_set_t set, uint32_t* n_ranks) {
  return *n_ranks = OWN(set).n_ranks, DPU_OK;
}

dpu_error_t dpu_load(struct dpu_set_t set, const char* path, struct dpu_program_t** program) {
  return LOG("dpu_load", set), DPU_OK;
}

dpu_error_t dpu_load_from_memory(struct dpu_set_t set, uint8_t* image, size_t size,
                                 struct dpu_program_t** program) {
  return dpu_load(set, NULL, program);
}

dpu_error_t dpu_load_from_incbin(struct dpu_set_t set, struct dpu_incbin_t* image,
                                 struct dpu_program_t** program) {
  return dpu_load(set, NULL, program);
}

// A call that may overlap others says where it is queued.
static void log_queueing(struct dpu_set_t set, bool is_asynchronous) {
  pimfast_number("b_async", is_asynchronous);
  if (!is_asynchronous) return;
  pimfast_number("first_rank", OWN(set).first_rank);
  pimfast_word("order", "fifo");
}

dpu_error_t dpu_launch(struct dpu_set_t set, dpu_launch_policy_t policy) {
  LOG("dpu_launch", set);
  log_queueing(set, policy == DPU_ASYNCHRONOUS);
  return DPU_OK;
}

dpu_error_t dpu_prepare_xfer(struct dpu_set_t set, void* buffer) {
  if (pimfast_is_null(buffer)) return DPU_OK;
  prepared.n_dpus += OWN(set).n_dpus;
  prepared.buffer = buffer;
  return DPU_OK;
}

static dpu_error_t transfer(const char* name, struct dpu_set_t set, uint32_t n_dpus,
                            uint32_t offset, size_t length, bool is_asynchronous) {
  pimfast_call(name);
  pimfast_number("n_dpus", n_dpus);
  pimfast_number("dpu_payload_B", length);
  pimfast_number("offset_B", offset);
  log_queueing(set, is_asynchronous);
  return DPU_OK;
}

static dpu_error_t broadcast(struct dpu_set_t set, uint32_t offset, size_t length, int flags) {
  return transfer("dpu_broadcast_to", set, OWN(set).n_dpus, offset, length, flags & DPU_XFER_ASYNC);
}

static dpu_error_t copy(const char* name, struct dpu_set_t set, uint32_t offset, size_t length) {
  LOG(name, set);
  pimfast_number("payload_B", length);
  pimfast_number("offset_B", offset);
  return DPU_OK;
}

static dpu_error_t push(struct dpu_set_t set, dpu_xfer_t direction, uint32_t offset, size_t length,
                        int flags) {
  const uint32_t n_dpus = prepared.n_dpus < OWN(set).n_dpus ? prepared.n_dpus : OWN(set).n_dpus;
  void* const buffer = prepared.buffer;
  if (!(flags & DPU_XFER_NO_RESET)) prepared.n_dpus = 0, prepared.buffer = NULL;
  if (direction == DPU_XFER_TO_DPU) {
    return transfer("dpu_push_to_dpu", set, n_dpus, offset, length, flags & DPU_XFER_ASYNC);
  }
  pimfast_overwrite(buffer);
  return transfer("dpu_push_from_dpu", set, n_dpus, offset, length, flags & DPU_XFER_ASYNC);
}

static dpu_error_t scatter(struct dpu_set_t set, dpu_xfer_t direction, uint32_t offset,
                           size_t length, bool is_asynchronous) {
  if (direction == DPU_XFER_TO_DPU) {
    return transfer("dpu_push_sg_to_dpu", set, OWN(set).n_dpus, offset, length, is_asynchronous);
  }
  return transfer("dpu_push_sg_from_dpu", set, OWN(set).n_dpus, offset, length, is_asynchronous);
}

// Only the kernel's file says in which memory a symbol lies, so a run must show that.
static dpu_error_t in_memory_of(const char* symbol, dpu_error_t status) {
  if (symbol) pimfast_token("memory", symbol);
  return status;
}

#define TRANSFERS(form, Target, name)                                                              \
  dpu_error_t dpu_copy_to##form(struct dpu_set_t set, Target target, uint32_t offset,              \
                                const void* source, size_t length) {                               \
    if (set.kind == DPU_SET_DPU)                                                                   \
      return in_memory_of(name, copy("dpu_copy_to", set, offset, length));                         \
    return in_memory_of(name, broadcast(set, offset, length, DPU_XFER_DEFAULT));                   \
  }                                                                                                \
  dpu_error_t dpu_copy_from##form(struct dpu_set_t set, Target target, uint32_t offset,            \
                                  void* destination, size_t length) {                              \
    pimfast_overwrite(destination);                                                                \
    return in_memory_of(name, copy("dpu_copy_from", set, offset, length));                         \
  }                                                                                                \
  dpu_error_t dpu_broadcast_to##form(struct dpu_set_t set, Target target, uint32_t offset,         \
                                     const void* source, size_t length, dpu_xfer_flags_t flags) {  \
    return in_memory_of(name, broadcast(set, offset, length, flags));                              \
  }                                                                                                \
  dpu_error_t dpu_push_xfer##form(struct dpu_set_t set, dpu_xfer_t direction, Target target,       \
                                  uint32_t offset, size_t length, dpu_xfer_flags_t flags) {        \
    return in_memory_of(name, push(set, direction, offset, length, flags));                        \
  }                                                                                                \
  dpu_error_t dpu_push_sg_xfer##form(struct dpu_set_t set, dpu_xfer_t direction, Target target,    \
                                     uint32_t offset, size_t length, get_block_t* blocks,          \
                                     dpu_sg_xfer_flags_t flags) {                                  \
    return in_memory_of(name, scatter(set, direction, offset, length, flags & DPU_SG_XFER_ASYNC)); \
  }

TRANSFERS(, const char*, target)
TRANSFERS(_symbol, struct dpu_symbol_t, NULL)

static struct dpu_set_t rank_of(struct dpu_set_t set, uint32_t number) {
  if (set.kind == DPU_SET_DPU) return set;
  const uint32_t rank = OWN(set).first_rank + number, n_allocated = OWN(set).n_allocated;
  const uint32_t n_dpus = pimfast_machine("dpus_of_rank", n_allocated, rank);
  OWN(set) = (struct set){DPU_SET_RANKS, rank, 1, n_dpus, n_allocated};
  return set;
}

// A log has a callback's own calls first, rank by rank.
dpu_error_t dpu_callback(struct dpu_set_t set,
                         dpu_error_t (*function)(struct dpu_set_t, uint32_t, void*), void* context,
                         dpu_callback_flags_t flags) {
  if (flags & DPU_CALLBACK_SINGLE_CALL) {
    function(set, -1, context);
    if (!(flags & DPU_CALLBACK_ASYNC)) set = rank_of(set, 0);
  } else {
    for (uint32_t rank = 0; rank < OWN(set).n_ranks; ++rank) {
      function(rank_of(set, rank), rank, context);
    }
  }
  LOG("dpu_callback", set);
  log_queueing(set, flags & DPU_CALLBACK_ASYNC);
  return DPU_OK;
}

struct dpu_set_rank_iterator_t dpu_set_rank_iterator_from(struct dpu_set_t* set) {
  return (struct dpu_set_rank_iterator_t){set, 0, 0, OWN(*set).n_ranks > 0, rank_of(*set, 0)};
}

void dpu_set_rank_iterator_next(struct dpu_set_rank_iterator_t* iterator) {
  iterator->has_next = ++iterator->count < OWN(*iterator->set).n_ranks;
  iterator->next = rank_of(*iterator->set, iterator->count);
}

struct dpu_set_dpu_iterator_t dpu_set_dpu_iterator_from(struct dpu_set_t* set) {
  struct dpu_set_dpu_iterator_t iterator;
  iterator.count = 0;
  // The set's own variable may be the one that gets each DPU.
  iterator.next_idx = OWN(*set).n_dpus;
  iterator.has_next = iterator.next_idx > 0;
  OWN(iterator.next) = (struct set){DPU_SET_DPU, OWN(*set).first_rank, 1, 1, OWN(*set).n_allocated};
  return iterator;
}

void dpu_set_dpu_iterator_next(struct dpu_set_dpu_iterator_t* iterator) {
  iterator->has_next = ++iterator->count < iterator->next_idx;
}
