// Feeds the recorder through LD_PRELOAD: the counterpart of tracing.ah for programs not woven.
#include "recorder/calls.hpp"
#include "recorder/sdk.hpp"

using namespace pimfast;

// C++17 evaluates `begin` before the call in the parentheses.
#define RECORD(begin, name, ...) return begin.finish(SDK(name)(__VA_ARGS__))
#define CALLER Site::returning_to(__builtin_return_address(0))

dpu_error_t dpu_alloc(uint32_t n_dpus, const char* profile, dpu_set_t* set) {
  RECORD(allocate(CALLER, "dpu_alloc", set), dpu_alloc, n_dpus, profile, set);
}

dpu_error_t dpu_alloc_ranks(uint32_t n_ranks, const char* profile, dpu_set_t* set) {
  RECORD(allocate(CALLER, "dpu_alloc_ranks", set), dpu_alloc_ranks, n_ranks, profile, set);
}

dpu_error_t dpu_free(dpu_set_t set) { RECORD(release(CALLER, set), dpu_free, set); }

dpu_error_t dpu_load(dpu_set_t set, const char* path, dpu_program_t** program) {
  RECORD(load(CALLER, set, path, nullptr, 0), dpu_load, set, path, program);
}

dpu_error_t dpu_load_from_memory(dpu_set_t set, uint8_t* image, size_t size,
                                 dpu_program_t** program) {
  RECORD(load(CALLER, set, nullptr, image, size), dpu_load_from_memory, set, image, size, program);
}

dpu_error_t dpu_load_from_incbin(dpu_set_t set, dpu_incbin_t* image, dpu_program_t** program) {
  RECORD(load(CALLER, set, image), dpu_load_from_incbin, set, image, program);
}

dpu_error_t dpu_launch(dpu_set_t set, dpu_launch_policy_t policy) {
  RECORD(launch(CALLER, set, policy), dpu_launch, set, policy);
}

dpu_error_t dpu_sync(dpu_set_t set) { RECORD(on_set(CALLER, "dpu_sync", set), dpu_sync, set); }

dpu_error_t dpu_status(dpu_set_t set, bool* done, bool* fault) {
  RECORD(on_set(CALLER, "dpu_sync", set), dpu_status, set, done, fault);
}

dpu_error_t dpu_callback(dpu_set_t set, CallbackFunction function, void* context,
                         dpu_callback_flags_t flags) {
  RECORD(callback(CALLER, set, function, context, flags), dpu_callback, set, function, context,
         flags);
}

dpu_error_t dpu_prepare_xfer(dpu_set_t set, void* buffer) {
  const dpu_error_t result = SDK(dpu_prepare_xfer)(set, buffer);
  prepared(set, buffer, result);
  return result;
}

#define TRANSFERS(form, Symbol)                                                                    \
  dpu_error_t dpu_copy_to##form(dpu_set_t set, Symbol target, uint32_t offset, const void* source, \
                                size_t length) {                                                   \
    RECORD(copy(CALLER, set, DPU_XFER_TO_DPU, Target(target, offset), length), dpu_copy_to##form,  \
           set, target, offset, source, length);                                                   \
  }                                                                                                \
  dpu_error_t dpu_copy_from##form(dpu_set_t set, Symbol target, uint32_t offset,                   \
                                  void* destination, size_t length) {                              \
    RECORD(copy(CALLER, set, DPU_XFER_FROM_DPU, Target(target, offset), length, destination),      \
           dpu_copy_from##form, set, target, offset, destination, length);                         \
  }                                                                                                \
  dpu_error_t dpu_broadcast_to##form(dpu_set_t set, Symbol target, uint32_t offset,                \
                                     const void* source, size_t length, dpu_xfer_flags_t flags) {  \
    RECORD(broadcast(CALLER, set, Target(target, offset), length, flags), dpu_broadcast_to##form,  \
           set, target, offset, source, length, flags);                                            \
  }                                                                                                \
  dpu_error_t dpu_push_xfer##form(dpu_set_t set, dpu_xfer_t direction, Symbol target,              \
                                  uint32_t offset, size_t length, dpu_xfer_flags_t flags) {        \
    RECORD(push(CALLER, set, direction, Target(target, offset), length, flags),                    \
           dpu_push_xfer##form, set, direction, target, offset, length, flags);                    \
  }                                                                                                \
  dpu_error_t dpu_push_sg_xfer##form(dpu_set_t set, dpu_xfer_t direction, Symbol target,           \
                                     uint32_t offset, size_t length, get_block_t* blocks,          \
                                     dpu_sg_xfer_flags_t flags) {                                  \
    RECORD(scatter_gather(CALLER, set, direction, Target(target, offset), length, blocks, flags),  \
           dpu_push_sg_xfer##form, set, direction, target, offset, length, blocks, flags);         \
  }

TRANSFERS(, const char*)
TRANSFERS(_symbol, dpu_symbol_t)
