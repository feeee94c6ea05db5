// A grid as a nest of loops, with each term in the outermost loop that can compute it.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "evaluate/schedule.hpp"

namespace pimfast::sweep {

// Where a value is kept between the stage that makes it and those that read it.
using Slot = std::size_t;

// A term that was computed beforehand, for every combination of the loops that it depends on.
struct Table {
  Slot slot;
  std::span<const double> values;
  std::vector<std::size_t> strides;  // For each loop; that of the lanes is 0 or 1.
};

// What is done whenever one loop, or one around it, takes a step.
struct Stage {
  std::size_t length;
  std::vector<Slot> counters;  // These get the loop's position.
  std::vector<Table> tables;
  const evaluate::Schedule* schedule;  // Null if there is nothing to compute.
  std::vector<Slot> inputs;
  std::vector<Slot> outputs;
};

// Numbers the points, or the cells of a result, from the loops' positions.
struct Numbering {
  std::vector<std::int64_t> strides;
  // If the lanes cover several axes, no stride describes them, and these offsets do.
  std::span<const std::int64_t> lane_offsets;
};

// One combination of the axes that were folded into the stages as constants.
struct Variant {
  Slot first;
  Slot second;  // The same as `first` if there is one objective.
  std::int64_t point_offset;
  std::int64_t cell_offset;
};

struct Plan {
  std::vector<Stage> stages;  // Outermost first.
  std::size_t lane_loop;      // This loop steps through blocks of lanes.
  std::size_t n_slots;
  Numbering points;  // Numbers rise from lane to lane.
  Numbering cells;
  std::vector<Variant> variants;

  std::size_t n_steps(std::size_t loop) const;
  std::size_t n_blocks() const;
};

// Throws std::invalid_argument if running the plan would leave an array.
void verify(const Plan& plan);

}  // namespace pimfast::sweep
