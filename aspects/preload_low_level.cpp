// The SDK's transfers below the level of sets. Its ordinary calls use them too, on its own threads.
#include "recorder/calls.hpp"
#include "recorder/sdk.hpp"
#include "recorder/sites.hpp"

using namespace pimfast;

namespace {

constexpr size_t kWordBytes = sizeof(dpuword_t);
constexpr dpu_symbol_t kWram{0, 0};

dpu_set_t set_of(dpu_t* dpu) { return SDK(dpu_set_from_dpu)(dpu); }

}  // namespace

// `begin` may name the `site`.
#define RECORD(begin, name, ...)                                     \
  const Site site = Site::returning_to(__builtin_return_address(0)); \
  Call call = is_within_sdk(site) ? Call() : begin;                  \
  return call.finish(SDK(name)(__VA_ARGS__))

dpu_error_t dpu_copy_to_mram(dpu_t* dpu, mram_addr_t offset, const uint8_t* source,
                             mram_size_t bytes) {
  RECORD(copy_mram(site, dpu, DPU_XFER_TO_DPU, offset, bytes), dpu_copy_to_mram, dpu, offset,
         source, bytes);
}

dpu_error_t dpu_copy_from_mram(dpu_t* dpu, uint8_t* destination, mram_addr_t offset,
                               mram_size_t bytes) {
  RECORD(copy_mram(site, dpu, DPU_XFER_FROM_DPU, offset, bytes), dpu_copy_from_mram, dpu,
         destination, offset, bytes);
}

dpu_error_t dpu_copy_to_wram_for_dpu(dpu_t* dpu, wram_addr_t first, const dpuword_t* source,
                                     wram_size_t words) {
  RECORD(copy(site, set_of(dpu), DPU_XFER_TO_DPU, Target(kWram, first * kWordBytes),
              words * kWordBytes),
         dpu_copy_to_wram_for_dpu, dpu, first, source, words);
}

dpu_error_t dpu_copy_from_wram_for_dpu(dpu_t* dpu, dpuword_t* destination, wram_addr_t first,
                                       wram_size_t words) {
  RECORD(copy(site, set_of(dpu), DPU_XFER_FROM_DPU, Target(kWram, first * kWordBytes),
              words * kWordBytes),
         dpu_copy_from_wram_for_dpu, dpu, destination, first, words);
}

dpu_error_t dpu_copy_to_wram_for_rank(dpu_rank_t* rank, wram_addr_t first, const dpuword_t* source,
                                      wram_size_t words) {
  RECORD(broadcast(site, SDK(dpu_set_from_rank)(&rank), Target(kWram, first * kWordBytes),
                   words * kWordBytes, DPU_XFER_DEFAULT),
         dpu_copy_to_wram_for_rank, rank, first, source, words);
}

#define MATRIX_TRANSFER(name, direction, memory, unit_bytes)                                \
  dpu_error_t name(dpu_rank_t* rank, dpu_transfer_matrix* matrix) {                         \
    RECORD(push_matrix(site, &rank, direction, Target(memory, matrix->offset * unit_bytes), \
                       matrix->size * unit_bytes, matrix->ptr),                             \
           name, rank, matrix);                                                             \
  }

MATRIX_TRANSFER(dpu_copy_to_mrams, DPU_XFER_TO_DPU, kWholeMram, 1)
MATRIX_TRANSFER(dpu_copy_from_mrams, DPU_XFER_FROM_DPU, kWholeMram, 1)
MATRIX_TRANSFER(dpu_copy_to_wram_for_matrix, DPU_XFER_TO_DPU, kWram, kWordBytes)
MATRIX_TRANSFER(dpu_copy_from_wram_for_matrix, DPU_XFER_FROM_DPU, kWram, kWordBytes)

// These move data for which a trace has no call, so the log only says that they are missing. The
// simulator's headers refuse their names. After the first, each argument fits one register.
#define UNRECORDED(name, First)                                                         \
  dpu_error_t unrecorded_##name(First, void*, void*, void*) __asm__(#name);             \
  dpu_error_t unrecorded_##name(First first, void* second, void* third, void* fourth) { \
    static const auto function =                                                        \
        reinterpret_cast<decltype(&unrecorded_##name)>(find_in_sdk(#name));             \
    const Site site = Site::returning_to(__builtin_return_address(0));                  \
    if (!is_within_sdk(site)) note_lack("untraced", #name);                             \
    return function(first, second, third, fourth);                                      \
  }

UNRECORDED(dpu_fifo_push_xfer, dpu_set_t)
UNRECORDED(dpu_checkpoint_save, dpu_set_t)
UNRECORDED(dpu_checkpoint_restore, dpu_set_t)
UNRECORDED(dpu_copy_to_iram_for_dpu, dpu_t*)
UNRECORDED(dpu_copy_from_iram_for_dpu, dpu_t*)
UNRECORDED(dpu_copy_to_iram_for_rank, dpu_rank_t*)
UNRECORDED(dpu_copy_to_iram_for_matrix, dpu_rank_t*)
UNRECORDED(dpu_copy_from_iram_for_matrix, dpu_rank_t*)
