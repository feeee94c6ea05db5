#include <barrier.h>
#include <dpu_characteristics.h>
#include <handshake.h>
#include <mutex.h>
#include <sem.h>
#include <string.h>

#include "tasklets.h"

// A tasklet that polls under a mutex gives way this often.
enum { UNLOCKS_PER_TURN = 64 };
// As the kernels' errno.h numbers it.
enum { DPU_EALREADY = 7 };

extern uint8_t pimfast_locks_begin[], pimfast_locks_end[];

// On a DPU a mutex is the number of a lock bit, so even a null one works.
static uint8_t numbered_locks[DPU_NR_ATOMIC_BITS];
static enum { NOBODY, NOTIFIER, WAITER } first_at_handshake[DPU_NR_THREADS];
static unsigned unlocks;

void pimfast_reset_locks(void) {
  memset(pimfast_locks_begin, 0, pimfast_locks_end - pimfast_locks_begin);
  memset(numbered_locks, 0, sizeof numbered_locks);
  memset(first_at_handshake, 0, sizeof first_at_handshake);
  unlocks = 0;
}

static uint8_t* lock_of(mutex_id_t mutex) {
  return (uintptr_t)mutex < DPU_NR_ATOMIC_BITS ? numbered_locks + (uintptr_t)mutex : mutex;
}

static bool acquire(uint8_t* lock) {
  if (*lock) return false;
  *lock = 1;
  pimfast_report(PIMFAST_LOCK, (uintptr_t)lock, 0);
  return true;
}

// A tasklet lets the others go first when it next wants a mutex, and not when it gives one up. On a
// DPU too, its next few instructions come before the end of another's critical section.
static bool owes_turn[DPU_NR_THREADS];

static void await_turn(void) {
  if (owes_turn[pimfast_running]) pimfast_yield();
  owes_turn[pimfast_running] = false;
  pimfast_keep_pace();
}

void mutex_lock(mutex_id_t mutex) {
  pimfast_enter();
  await_turn();
  while (!acquire(lock_of(mutex))) pimfast_sleep(lock_of(mutex), "for a mutex");
  pimfast_leave();
}

bool mutex_trylock(mutex_id_t mutex) {
  pimfast_enter();
  await_turn();
  const bool acquired = acquire(lock_of(mutex));
  if (!acquired) pimfast_yield();
  pimfast_leave();
  return acquired;
}

void mutex_unlock(mutex_id_t mutex) {
  pimfast_enter();
  uint8_t* lock = lock_of(mutex);
  *lock = 0;
  pimfast_report(PIMFAST_UNLOCK, (uintptr_t)lock, 0);
  if (pimfast_wake(lock) || ++unlocks % UNLOCKS_PER_TURN == 0) owes_turn[pimfast_running] = true;
  pimfast_leave();
}

void barrier_wait(barrier_t* barrier) {
  pimfast_enter();
  pimfast_report(PIMFAST_BARRIER, (uintptr_t)barrier, barrier->initial_count);
  if (--barrier->count > 0) {
    pimfast_sleep(barrier, "at a barrier");
  } else {
    barrier->count = barrier->initial_count;
    pimfast_report(PIMFAST_BARRIER_OPENS, (uintptr_t)barrier, barrier->initial_count);
    while (pimfast_wake(barrier)) continue;
    pimfast_yield();
  }
  pimfast_leave();
}

void sem_take(sem_t* semaphore) {
  pimfast_enter();
  pimfast_keep_pace();
  pimfast_report(PIMFAST_SEM_TAKE, (uintptr_t)semaphore, semaphore->count);
  if (--semaphore->count < 0) pimfast_sleep(semaphore, "for a semaphore");
  pimfast_leave();
}

void sem_give(sem_t* semaphore) {
  pimfast_enter();
  pimfast_report(PIMFAST_SEM_GIVE, (uintptr_t)semaphore, semaphore->count);
  if (++semaphore->count <= 0) pimfast_wake(semaphore);
  pimfast_yield();
  pimfast_leave();
}

static void meet(sysname_t notifier, unsigned role) {
  if (first_at_handshake[notifier] == NOBODY) {
    first_at_handshake[notifier] = role;
    pimfast_sleep(&first_at_handshake[notifier], "at a handshake");
  } else {
    first_at_handshake[notifier] = NOBODY;
    pimfast_wake(&first_at_handshake[notifier]);
    // The notifier goes on first. Kernels with overlapping writes down a chain count on that.
    if (role == WAITER) pimfast_yield();
  }
}

void handshake_notify(void) {
  pimfast_enter();
  pimfast_report(PIMFAST_NOTIFY, pimfast_running, 0);
  meet(pimfast_running, NOTIFIER);
  pimfast_leave();
}

int handshake_wait_for(sysname_t notifier) {
  if (notifier >= DPU_NR_THREADS) pimfast_fault("waited for tasklet %d", (int)notifier);
  pimfast_enter();
  const bool taken = first_at_handshake[notifier] == WAITER;
  if (!taken) {
    pimfast_report(PIMFAST_WAIT_FOR, notifier, 0);
    meet(notifier, WAITER);
  }
  pimfast_leave();
  return taken ? DPU_EALREADY : 0;
}
