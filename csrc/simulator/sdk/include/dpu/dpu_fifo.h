// WRAM FIFOs, which the simulator refuses.
#pragma once

#include "dpu_error.h"
#include "dpu_macro_utils.h"
#include "dpu_types.h"

PIMFAST_REFUSED(dpu_link_input_fifo, struct dpu_set_t)
PIMFAST_REFUSED(dpu_link_output_fifo, struct dpu_set_t)
PIMFAST_REFUSED(dpu_fifo_prepare_xfer, struct dpu_set_t)
PIMFAST_REFUSED(dpu_fifo_push_xfer, struct dpu_set_t)
