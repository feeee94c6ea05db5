#pragma once

#define MAX_WRAM_BYTES 8192
// Larger transfers are left out, to spare the host's memory.
#define MAX_TOTAL_BYTES (UINT64_C(1) << 30)
