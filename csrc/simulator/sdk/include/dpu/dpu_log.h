// Reading what a kernel printed.
#pragma once

#include <stdio.h>

#include "dpu_error.h"
#include "dpu_types.h"

#ifdef __cplusplus
extern "C" {
#endif

dpu_error_t dpulog_read_for_dpu(struct dpu_t* dpu, FILE* stream);

#ifdef __cplusplus
}
#endif
