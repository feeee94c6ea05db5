// Checkpoints, which the simulator refuses.
#pragma once

#include "dpu_error.h"
#include "dpu_macro_utils.h"
#include "dpu_types.h"

PIMFAST_REFUSED(dpu_checkpoint_save, struct dpu_set_t)
PIMFAST_REFUSED(dpu_checkpoint_restore, struct dpu_set_t)
