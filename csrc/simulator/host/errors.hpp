// Explaining a failure that an error code alone would leave obscure.
#pragma once

#include <dpu_error.h>

namespace pimfast::simulator {

// Prints the message and returns `error`.
[[gnu::format(printf, 2, 3)]] dpu_error_t fail(dpu_error_t error, const char* format, ...);

}  // namespace pimfast::simulator
