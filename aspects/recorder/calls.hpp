// The recorder's interface, shared by the aspect and the preloaded library.
#pragma once

// The SDK's headers have no guard for C++, and pull in the C library's.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
extern "C" {
#include <dpu.h>
#include <dpu_memory.h>
}

#include "site.hpp"

namespace pimfast {

// Where a transfer begins: so many bytes into a symbol, which is given by name or by address.
struct Target {
  Target(const char* name, uint32_t offset_B) : name(name), address(0), offset_B(offset_B) {}
  Target(dpu_symbol_t symbol, uint32_t offset_B)
      : name(nullptr), address(symbol.address), offset_B(offset_B) {}

  const char* name;
  uint32_t address, offset_B;
};

const dpu_symbol_t kWholeMram = {1u << 27, 0};

class BlockCounter;

// A call under way. Calls that begin before it finishes are part of it, and are not recorded.
struct Call {
  enum Kind { SKIPPED, CALLBACK, ALLOCATION, RELEASE, ON_SET, LAUNCH, COPY, TRANSFER };

  // Writes the call's line and returns `result`.
  dpu_error_t finish(dpu_error_t result);

  Kind kind = SKIPPED;
  Site site = {};
  const char* name = nullptr;
  dpu_set_t set = {};
  const dpu_set_t* allocated = nullptr;
  uint32_t n_dpus = 0, n_ranks = 0, first_rank = 0;
  uint64_t dpu_payload_B = 0, total_payload_B = 0;
  const char* memory = nullptr;
  uint64_t offset_B = 0;  // From the start of that memory.
  bool asynchronous = false, clears_prepared = false;
  // The place of its first rank among those allocated, and how it goes through their queues.
  uint32_t queue = 0;
  const char* order = "fifo";
  bool may_overlap = false;
  // These are negative where they do not apply, or are not known.
  int64_t iram_image_B = -1, wram_image_B = -1, shared_buffer = -1, first_touch = -1;
  BlockCounter* counter = nullptr;  // If it is set, it writes the line.
  // The gap of host code before it, or negative in a callback, whose code is timed as a whole.
  int64_t host_ns = -1;
  // The number of earlier launches, if kernels are being counted.
  int64_t serial = -1;
  uint64_t start_ns = 0;
};

typedef dpu_error_t (*CallbackFunction)(dpu_set_t, uint32_t, void*);

Call allocate(Site site, const char* name, const dpu_set_t* allocated);
Call on_set(Site site, const char* name, dpu_set_t set);
Call release(Site site, dpu_set_t set);
// Without an `image`, it is read from the `path`.
Call load(Site site, dpu_set_t set, const char* path, const uint8_t* image, size_t size);
Call load(Site site, dpu_set_t set, const dpu_incbin_t* image);
Call launch(Site site, dpu_set_t set, dpu_launch_policy_t policy);
Call copy(Site site, dpu_set_t set, dpu_xfer_t direction, Target target, size_t length,
          const void* buffer = nullptr);
Call broadcast(Site site, dpu_set_t set, Target target, size_t length, dpu_xfer_flags_t flags);
Call push(Site site, dpu_set_t set, dpu_xfer_t direction, Target target, size_t length,
          dpu_xfer_flags_t flags);
Call copy_mram(Site site, dpu_t* dpu, dpu_xfer_t direction, uint32_t offset_B, size_t length);
// `buffers` has an entry for each DPU of the rank, which is null for those that take no part.
Call push_matrix(Site site, dpu_rank_t** rank, dpu_xfer_t direction, Target target, size_t length,
                 void* const* buffers);
// May replace `blocks` with a source that counts them.
Call scatter_gather(Site site, dpu_set_t set, dpu_xfer_t direction, Target target, size_t length,
                    get_block_t*& blocks, dpu_sg_xfer_flags_t flags);
// Replaces `function` and `context` with a pair that notes which callback a thread is in.
Call callback(Site site, dpu_set_t set, CallbackFunction& function, void*& context,
              dpu_callback_flags_t flags);
void prepared(dpu_set_t set, const void* buffer, dpu_error_t result);

}  // namespace pimfast
