// The energy probe, which the simulator refuses. Many programs include it without using it.
#pragma once

#include "dpu_error.h"
#include "dpu_macro_utils.h"
#include "dpu_types.h"

struct dpu_probe_t {
  int unused;
};

enum { DPU_ENERGY, DPU_POWER, DPU_TIME, DPU_AVERAGE, DPU_ACCUMULATE };

PIMFAST_REFUSED(dpu_probe_init, const char*)
PIMFAST_REFUSED(dpu_probe_start, struct dpu_probe_t*)
PIMFAST_REFUSED(dpu_probe_stop, struct dpu_probe_t*)
PIMFAST_REFUSED(dpu_probe_get, struct dpu_probe_t*)
PIMFAST_REFUSED(dpu_probe_deinit, struct dpu_probe_t*)
