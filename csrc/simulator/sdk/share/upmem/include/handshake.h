// A meeting of two tasklets: whichever comes first waits for the other.
#pragma once

#include <sysdef.h>

void handshake_notify(void);
// Not 0 if another tasklet already waits for `notifier`.
int handshake_wait_for(sysname_t notifier);
