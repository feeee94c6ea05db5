// The file that is woven in place of the application. Left unwoven, it still tells the preloaded
// recorder where each call comes from.
#include "recorder/calls.hpp"

#define PIMFAST_UNWRAP(...) __VA_ARGS__
#define PIMFAST_CALL(name, parameters, arguments)                                                \
  extern "C" dpu_error_t pimfast_##name(const char* file, int line, PIMFAST_UNWRAP parameters) { \
    const pimfast::ApplicationSite site(file, line);                                             \
    return name arguments;                                                                       \
  }
#include "include/pimfast_calls.h"
