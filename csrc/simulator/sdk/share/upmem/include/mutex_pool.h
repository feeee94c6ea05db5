// A few mutexes shared by many numbered objects.
#pragma once

#include <assert.h>
#include <mutex.h>

struct mutex_pool {
  uint8_t* locks;
  unsigned size;
};

#define MUTEX_POOL_INIT(name, size) \
  ATOMIC_BIT_INIT(name)[size];      \
  struct mutex_pool name = {ATOMIC_BIT_GET(name), size};

static inline void mutex_pool_lock(struct mutex_pool* pool, uint16_t object) {
  mutex_lock(pool->locks + object % pool->size);
}

static inline void mutex_pool_unlock(struct mutex_pool* pool, uint16_t object) {
  mutex_unlock(pool->locks + object % pool->size);
}
