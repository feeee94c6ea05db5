// More of the simulated DPU's limits.
#pragma once

#include <dpu_characteristics.h>

#define __DPU_NUMBER_OF_THREADS DPU_NR_THREADS
#define __DPU_MRAM_SIZE_LOG2 26
