// As small as the DPU's, since kernels define their own rand, qsort and the like.
#pragma once

#include <attributes.h>
#include <stddef.h>

#define EXIT_SUCCESS 0
#define EXIT_FAILURE 1

__NO_RETURN void abort(void);
__NO_RETURN void exit(int status);
int atoi(const char* text);
long atol(const char* text);

static inline char* getenv(const char* name) { return NULL; }

#define PIMFAST_INTEGER_FUNCTIONS(prefix, Type)                                     \
  typedef struct {                                                                  \
    Type quot, rem;                                                                 \
  } prefix##div_t;                                                                  \
  static inline Type prefix##abs(Type value) { return value < 0 ? -value : value; } \
  static inline prefix##div_t prefix##div(Type dividend, Type divisor) {            \
    return (prefix##div_t){dividend / divisor, dividend % divisor};                 \
  }

PIMFAST_INTEGER_FUNCTIONS(, int)
PIMFAST_INTEGER_FUNCTIONS(l, long)
PIMFAST_INTEGER_FUNCTIONS(ll, long long)
