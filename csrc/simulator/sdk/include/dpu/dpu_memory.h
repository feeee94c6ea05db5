// MRAM access by byte offset. These are ordinary copies, so that a trace shows them.
#pragma once

#include <dpu.h>

#include "dpu_management.h"

static inline struct dpu_symbol_t pimfast_whole_mram(void) {
  const struct dpu_symbol_t symbol = {0x08000000, UINT32_MAX};
  return symbol;
}

#define dpu_copy_to_mram(dpu, offset, source, length) \
  dpu_copy_to_symbol(dpu_set_from_dpu(dpu), pimfast_whole_mram(), offset, source, length)
#define dpu_copy_from_mram(dpu, destination, offset, length) \
  dpu_copy_from_symbol(dpu_set_from_dpu(dpu), pimfast_whole_mram(), offset, destination, length)
