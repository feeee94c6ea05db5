// The SDK has one built-in here for each DPU instruction. A kernel that uses one is refused.
#pragma once

#include <stdint.h>
