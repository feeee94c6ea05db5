// What the probes write and the schedulers read.
#pragma once

#include <stdint.h>

// The path of the pipe, in the environment of the instrumented program.
#define PIMFAST_LOG_VARIABLE "PIMFAST_ROOFLINE_LOG"

// A CPU log is a stream of words: block numbers, the addresses and lengths that each block's
// steps call for, and these marks.
#define PIMFAST_MEASURE UINT64_MAX         // A call of the function follows.
#define PIMFAST_REHEARSE (UINT64_MAX - 1)  // Likewise, but only to fill the caches.
#define PIMFAST_RETURNED (UINT64_MAX - 2)  // A call inside the function is over.

// A DPU log is a stream of packets, each followed by events of one tasklet.
enum pimfast_tally {
  PIMFAST_INTEGER,
  PIMFAST_WRAM,
  PIMFAST_CONTROL,
  PIMFAST_MULTIPLY,
  PIMFAST_DIVIDE,
  PIMFAST_FLOAT,
  PIMFAST_RUNTIME,
  PIMFAST_FLOPS,  // Those before it count issue slots.
  PIMFAST_CALLS,
  PIMFAST_TALLIES
};

enum pimfast_dpu_event_kind {
  PIMFAST_DPU_NOTHING,
  PIMFAST_DPU_READ,   // amount: bytes
  PIMFAST_DPU_WRITE,  // amount: bytes
  PIMFAST_DPU_MEET,   // A barrier or handshake. amount: participants
  PIMFAST_DPU_LOCK,
  PIMFAST_DPU_UNLOCK,
  PIMFAST_DPU_TAKE,  // amount: the semaphore's first count
  PIMFAST_DPU_GIVE,
  PIMFAST_DPU_STOP
};

struct pimfast_dpu_event {
  uint32_t slots;  // Issued since the tasklet's last event.
  uint32_t kind;
  uint32_t object;
  uint32_t amount;
};

struct pimfast_dpu_packet {
  uint32_t host;    // The process that launched,
  uint32_t serial;  // and the number of its earlier launches.
  uint32_t process;
  uint32_t tasklet;
  uint32_t tasklets;  // 0 in the packet that ends a rank's launch, which has only its bound.
  uint32_t n_events;
  // In a DPU's last packets, a lower bound on its time. For a rank, the greatest of those.
  double bound_cycles;
  uint64_t tallies[PIMFAST_TALLIES];
};
