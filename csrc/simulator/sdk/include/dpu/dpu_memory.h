// MRAM access by byte offset, without a symbol.
#pragma once

#include "dpu_error.h"
#include "dpu_types.h"

#ifdef __cplusplus
extern "C" {
#endif

dpu_error_t dpu_copy_to_mram(struct dpu_t* dpu, mram_addr_t offset, const uint8_t* source,
                             mram_size_t length);
dpu_error_t dpu_copy_from_mram(struct dpu_t* dpu, uint8_t* destination, mram_addr_t offset,
                               mram_size_t length);

#ifdef __cplusplus
}
#endif
