// Passing what a kernel printed to a function. Copies of the C++ interface use this.
#pragma once

#include "dpu_error.h"
#include "dpu_types.h"

#ifdef __cplusplus
extern "C" {
#endif

#define DPU_LOG_FORMAT_HEADER "=== DPU#0x%x ===\n"

typedef dpu_error_t (*dpu_log_print_fct_t)(void* context, const char* format, ...);

dpu_error_t dpulog_read_for_dpu_(struct dpu_t* dpu, dpu_log_print_fct_t print, void* context);

#ifdef __cplusplus
}
#endif
