// Standing in front of functions whose signatures are not known.
#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include "call.hpp"
#include "ending.hpp"

// Arguments lie in registers and then on the stack, so passing on more than there are does no harm.
#define PIMFAST_WORDS(T) \
  T a, T b, T c, T d, T e, T f, T g, T h, T i, T j, T k, T l, T m, T n, T o, T p

#define PIMFAST_WATCH(name, library)                                                 \
  extern "C" long pimfast_watch_##name(PIMFAST_WORDS(long)) asm(#name);              \
  long pimfast_watch_##name(PIMFAST_WORDS(long)) {                                   \
    static void* const real = pimfast::real_function(#name, library);                \
    pimfast::note_untraced(#name);                                                   \
    return reinterpret_cast<decltype(&pimfast_watch_##name)>(real)(PIMFAST_WORDS()); \
  }

// It runs no handler, and Python's worker processes end by it.
extern "C" void _exit(int status) {
  pimfast::note_end(status);
  for (;;) syscall(SYS_exit_group, status);
}
