// The parts of a rank's id.
#pragma once

#include "dpu_target.h"

#define DPU_TARGET_SHIFT 12
#define DPU_TARGET_MASK 0xFFF
