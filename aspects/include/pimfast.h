// Marks regions, repetitions and parameters in a trace. Without a tracer, the calls do nothing.
#pragma once

#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum pimfast_mark {
  PIMFAST_BEGIN,
  PIMFAST_PARAMETERS,
  PIMFAST_REPETITION,
  PIMFAST_END,
  PIMFAST_KERNEL
};

// The recorder is looked up at run time, so a program needs no library for this header.
static inline void pimfast_send(enum pimfast_mark mark, const char* name, const char* pairs) {
  void* address = dlsym(NULL, "pimfast_record_mark");
  void (*record)(enum pimfast_mark, const char*, const char*);
  memcpy(&record, &address, sizeof record);
  if (record) record(mark, name, pairs);
}

#define PIMFAST_SEND_FORMATTED(mark, name, format) \
  char pairs[4096];                                \
  va_list values;                                  \
  va_start(values, format);                        \
  vsnprintf(pairs, sizeof pairs, format, values);  \
  va_end(values);                                  \
  pimfast_send(mark, name, pairs)

// Opens a region: pimfast_begin("DB", "n_rows=%zu e_op=%s", n_rows, "count").
__attribute__((format(printf, 2, 3))) static inline void pimfast_begin(const char* name,
                                                                       const char* format, ...) {
  PIMFAST_SEND_FORMATTED(PIMFAST_BEGIN, name, format);
}

// Adds parameters that were not known when the region opened.
__attribute__((format(printf, 1, 2))) static inline void pimfast_parameters(const char* format,
                                                                            ...) {
  PIMFAST_SEND_FORMATTED(PIMFAST_PARAMETERS, "", format);
}

// Starts the next repetition of the region's work.
static inline void pimfast_repetition(void) { pimfast_send(PIMFAST_REPETITION, "", ""); }

static inline void pimfast_end(void) { pimfast_send(PIMFAST_END, "", ""); }

// Names the kernel of the launches that follow, as in dpu_launch.count.
static inline void pimfast_kernel(const char* name) { pimfast_send(PIMFAST_KERNEL, name, ""); }
