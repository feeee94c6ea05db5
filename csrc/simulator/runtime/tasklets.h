// Tasklets as coroutines, which take turns in first-in, first-out order.
#pragma once

#include <pimfast_events.h>
#include <stdbool.h>

extern unsigned pimfast_running;

void pimfast_prepare_tasklets(void);
unsigned pimfast_tasklet_count(void);
// The address behind the last byte of this kernel's chip.
uintptr_t pimfast_wram_end(void);
// Runs the kernel on the DPU that is mapped. Returns what went wrong, or null.
const char* pimfast_run_tasklets(void);

// No tasklet is preempted between these two. They nest.
void pimfast_enter(void);
void pimfast_leave(void);

void pimfast_yield(void);
// Lets those tasklets run first that an observer's clocks put behind this one.
void pimfast_keep_pace(void);
// Sleeps until `object` is woken. `reason` completes "tasklet 3 waits ...".
void pimfast_sleep(const void* object, const char* reason);
// Wakes the tasklet that has slept longest on `object`, if there is one.
bool pimfast_wake(const void* object);
_Noreturn __attribute__((format(printf, 1, 2))) void pimfast_fault(const char* format, ...);

void pimfast_reset_locks(void);
void pimfast_clear_log(void);

static inline void pimfast_report(enum pimfast_event event, uintptr_t object, uint32_t amount) {
  if (pimfast_observe) pimfast_observe(event, pimfast_running, object, amount);
}
