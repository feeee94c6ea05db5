// The program that a DPU holds.
#pragma once

#include "dpu_types.h"

#ifdef __cplusplus
extern "C" {
#endif

struct dpu_program_t* dpu_get_program(struct dpu_t* dpu);

#ifdef __cplusplus
}
#endif
