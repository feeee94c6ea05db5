// Section profiling, switched off as it is on a DPU without -pg.
#pragma once

typedef char dpu_profiling_t;

#define PROFILING_INIT(name) dpu_profiling_t name
#define profiling_start(section) ((void)(section))
#define profiling_stop(section) ((void)(section))
