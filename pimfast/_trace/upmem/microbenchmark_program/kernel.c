// Does nothing, so that a launch costs only its overhead.
#include <attributes.h>
#include <stdint.h>

#include "sizes.h"

__host uint8_t wram_buffer[MAX_WRAM_BYTES];

int main(void) { return 0; }
