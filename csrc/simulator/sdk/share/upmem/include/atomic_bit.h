// The hardware's lock bits.
#pragma once

#include <attributes.h>
#include <macro_utils.h>
#include <stdint.h>

void mutex_lock(uint8_t* mutex);
void mutex_unlock(uint8_t* mutex);

#define ATOMIC_BIT_GET(name) __CONCAT(pimfast_bit_, name)
#define ATOMIC_BIT_INIT(name) __atomic_bit uint8_t ATOMIC_BIT_GET(name)
#define ATOMIC_BIT_EXTERN(name) extern uint8_t ATOMIC_BIT_GET(name)
#define ATOMIC_BIT_ACQUIRE(name) mutex_lock(&ATOMIC_BIT_GET(name))
#define ATOMIC_BIT_RELEASE(name) mutex_unlock(&ATOMIC_BIT_GET(name))
