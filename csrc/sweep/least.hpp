// The least of a block's values, with vector instructions chosen at run time.
#pragma once

#include <cstddef>

#include "evaluate/kernels.hpp"

namespace pimfast::sweep {

// It skips NaN, and returns infinity if nothing is left.
using Least = double (*)(const double* values, std::size_t n);

// Returns the version for the instruction set of these kernels.
Least least_for(const evaluate::Kernels& kernels);

}  // namespace pimfast::sweep
