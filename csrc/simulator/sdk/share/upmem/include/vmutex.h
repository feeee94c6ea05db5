// Virtual mutexes. Lock bits are not scarce here, so each has its own.
#pragma once

#include <assert.h>
#include <mutex.h>

struct vmutex {
  uint8_t* locks;
};

#define VMUTEX_INIT(name, n_virtual, n_hardware) \
  ATOMIC_BIT_INIT(name)[n_virtual];              \
  struct vmutex name = {ATOMIC_BIT_GET(name)};

static inline void vmutex_lock(struct vmutex* all, uint16_t id) { mutex_lock(all->locks + id); }
static inline void vmutex_unlock(struct vmutex* all, uint16_t id) { mutex_unlock(all->locks + id); }
