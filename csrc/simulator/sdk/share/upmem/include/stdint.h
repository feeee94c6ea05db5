// Integers that hold an address are 32 bits wide, as on a DPU, so that data laid out with them is
// read rightly. All of a kernel's memory lies low enough for that.
#pragma once

#include_next <stdint.h>

#define uintptr_t uint32_t
#define intptr_t int32_t
#undef UINTPTR_MAX
#define UINTPTR_MAX UINT32_MAX
