// What the runtime tells an observer, such as the kernel-time analysis, that is linked to a kernel.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Events come on arrival, before any waiting, except for LOCK.
enum pimfast_event {
  PIMFAST_LAUNCH_BEGIN,  // Per DPU. tasklet: the DPU's id; object: the launch's serial; amount:
                         // tasklets
  PIMFAST_LAUNCH_END,    // Likewise.
  PIMFAST_RANK_END,      // The launch has ended on all DPUs of this process.
  PIMFAST_SWITCH,        // The tasklet starts or resumes.
  PIMFAST_WAKE,          // object: the tasklet that this one wakes
  PIMFAST_TASKLET_END,
  PIMFAST_DMA_READ,       // object: the MRAM address; amount: bytes
  PIMFAST_DMA_WRITE,      // Likewise.
  PIMFAST_BARRIER,        // object: the barrier; amount: the tasklets that take part
  PIMFAST_BARRIER_OPENS,  // Likewise, once the last of them has arrived.
  PIMFAST_LOCK,           // object: the mutex, once acquired
  PIMFAST_UNLOCK,
  PIMFAST_SEM_TAKE,  // object: the semaphore; amount: its count before, as a signed number
  PIMFAST_SEM_GIVE,
  PIMFAST_NOTIFY,
  PIMFAST_WAIT_FOR,  // object: the notifier
};

// All are optional. The observer's file must be named libpimfast-*, or its variables become
// part of each DPU's WRAM.
__attribute__((weak)) void pimfast_observe(enum pimfast_event event, unsigned tasklet,
                                           uintptr_t object, uint32_t amount);
// Asked from a signal handler before a tasklet that has run for long is set aside.
__attribute__((weak)) bool pimfast_may_preempt(void);
// Tells whether, on a DPU, one of the ready tasklets would get here before the running one.
// `ready_tasklets` has a bit for each.
__attribute__((weak)) bool pimfast_is_ahead(uint32_t ready_tasklets);
