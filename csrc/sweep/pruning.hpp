// Branch and bound: searching a grid without visiting the boxes that bounds rule out.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "evaluate/kernels.hpp"
#include "evaluate/schedule.hpp"
#include "sweep/reductions.hpp"

namespace pimfast::sweep {

struct GridAxis {
  std::int64_t length;
  // Its values, or else the first and the step of a range of whole numbers.
  std::span<const double> values;
  std::int64_t start, step;
  int input;  // The program's input that takes it, or -1.
  // What a step along it adds to the number of a result's cell.
  std::int64_t cell_stride;
};

// Costs are in evaluations of one point by the interpreter.
struct PruningOptions {
  const evaluate::Kernels& kernels;
  std::int64_t leaf_points;  // So small a box is evaluated point by point.
  double bound_cost;
  double walk_cost;  // Of one point in an exhaustive walk.
  std::function<void()> poll = {};
};

struct Pruned {
  std::vector<Candidate> kept;
  // Empty if the search is complete. Otherwise, each axis's positions that remain to be walked.
  std::vector<std::pair<std::int64_t, std::int64_t>> remaining;
  std::int64_t n_boxes = 0, n_points = 0;
};

// The program's outputs are the objectives. It gives up once a walk is likely to be faster.
Pruned prune(const evaluate::Schedule& schedule, const std::vector<GridAxis>& axes,
             Reduction& reduction, const PruningOptions& options);

}  // namespace pimfast::sweep
