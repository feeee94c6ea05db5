// Evaluating a program for many rows, on several threads.
#pragma once

#include <functional>
#include <span>
#include <stdexcept>

#include "evaluate/kernels.hpp"
#include "evaluate/schedule.hpp"

namespace pimfast::evaluate {

// Lanes of int64 or of float64.
struct CompiledInput {
  const void* data;
  int holds_integers;
};

// An integer that is negative or has more than 52 bits. The results are then void.
inline constexpr int kFoundLargeInteger = 2;

// Compiled loops call `must_stop` now and then, and end early once it has returned true.
struct Watch {
  int (*must_stop)(void* context);
  void* context;
  unsigned n_blocks = 0;
  int has_stopped = 0;
};

// Native code made for a program. It writes each output `out_stride` values after the one before,
// and returns 0 if no result is NaN or void.
using CompiledBlock = int (*)(const CompiledInput* inputs, double* out, std::size_t out_stride,
                              std::size_t n_lanes, Watch* watch);

struct Batch {
  std::span<const Column> inputs;
  std::size_t n_rows;
  double* outputs;  // All rows of the first output, then those of the second, and so on.
};

struct BatchOptions {
  const Kernels& kernels;
  std::size_t n_threads = 1;
  CompiledBlock compiled = nullptr;  // Runs in place of the interpreter.
  std::function<void()> poll = {};   // See Tasks.
};

struct UnknownCode : std::out_of_range {
  UnknownCode() : std::out_of_range("a category code is out of range") {}
};

// Rows never affect each other, so the results do not depend on the number of threads.
void evaluate_batch(const Schedule& schedule, const Batch& batch, const BatchOptions& options);

// Evaluates the rows in order. After the first row, an input whose entry in `fed_by` is not
// negative takes the output of that number from the row before.
void evaluate_in_turn(const Schedule& schedule, const Batch& batch, std::span<const int> fed_by,
                      const BatchOptions& options);

}  // namespace pimfast::evaluate
