// Merging chains of steps into the fused operations of opcodes.hpp.
#pragma once

#include <cstdint>
#include <span>

#include "evaluate/schedule.hpp"

namespace pimfast::evaluate {

// `uses` says how often each value is read. Steps that are merged away stay, unread.
void fuse(std::span<Step> steps, std::span<const double> constants,
          std::span<const std::uint32_t> uses);

}  // namespace pimfast::evaluate
