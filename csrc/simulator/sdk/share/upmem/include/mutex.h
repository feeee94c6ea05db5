// Mutexes. Every launch starts with all of them unlocked.
#pragma once

#include <atomic_bit.h>
#include <stdbool.h>
#include <sysdef.h>

typedef uint8_t* mutex_id_t;

#define MUTEX_GET(name) name
#define MUTEX_INIT(name) \
  ATOMIC_BIT_INIT(name); \
  const mutex_id_t name = &ATOMIC_BIT_GET(name)

bool mutex_trylock(mutex_id_t mutex);
