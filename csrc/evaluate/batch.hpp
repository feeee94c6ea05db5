// Evaluating a program for many rows, on several threads.
#pragma once

#include <functional>
#include <span>

#include "evaluate/kernels.hpp"
#include "evaluate/native.hpp"
#include "evaluate/schedule.hpp"

namespace pimfast::evaluate {

struct Batch {
  std::span<const Column> inputs;  // The first chunk of each.
  std::size_t n_rows;
  double* outputs;  // All rows of the first output, then those of the second, and so on.
  // The rows to evaluate.
  std::size_t first_row = 0, end_row = n_rows;
};

struct BatchOptions {
  const Kernels& kernels;
  std::size_t n_threads = 1;
  BlockEntry native = {};           // Runs in place of the interpreter, where it can.
  std::function<void()> poll = {};  // See Tasks.
};

// Rows never affect each other, so the results do not depend on the number of threads.
void evaluate_batch(const Schedule& schedule, const Batch& batch, const BatchOptions& options);

// Evaluates the rows in order. After the first row, an input whose entry in `fed_by` is not
// negative takes the output of that number from the row before.
void evaluate_in_turn(const Schedule& schedule, const Batch& batch, std::span<const int> fed_by,
                      const BatchOptions& options);

}  // namespace pimfast::evaluate
