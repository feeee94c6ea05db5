// Choosing vector instructions at run time.
#pragma once

#include <vector>

#include "evaluate/kernels.hpp"

namespace pimfast::evaluate {

// The kernels that this CPU can run, fastest first. All give the same results.
const std::vector<const Kernels*>& supported_kernels();

}  // namespace pimfast::evaluate
