// What an application marks through pimfast.h.
#pragma once

#include "log.hpp"

namespace pimfast {

// Adds ".KERNEL" if the application has named one.
void add_kernel_name(Line& line);
// This process uses DPUs, so its sensor readings belong in the trace.
void note_activity();

}  // namespace pimfast
