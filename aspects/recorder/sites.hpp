// Writing where a call comes from.
#pragma once

#include "log.hpp"
#include "site.hpp"

namespace pimfast {

// FILE:LINE, or BINARY:0xADDRESS, which `pimfast trace` looks up in the debug information.
Line& operator<<(Line& line, const Site& site);

// The application's part of this thread's stack, as <BINARY:0xADDRESS for each frame. The text
// lives for ever. It is empty unless `pimfast trace` is there to look the addresses up.
const char* callers_on_stack();

// Whether the SDK's own code makes the call.
bool is_within_sdk(const Site& site);

}  // namespace pimfast
