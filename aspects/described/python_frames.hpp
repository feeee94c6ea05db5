// The lines of a Python script from which a call comes.
#pragma once

#include <string>

namespace pimfast {

// Returns `FILE:LINE<FILE:LINE...`, innermost first; or nothing on a thread that runs no script.
std::string python_frames();

}  // namespace pimfast
