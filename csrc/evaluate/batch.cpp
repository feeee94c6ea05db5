#include "evaluate/batch.hpp"

#include <algorithm>
#include <cstdint>
#include <vector>

#include "evaluate/interpreter.hpp"
#include "evaluate/workers.hpp"

namespace pimfast::evaluate {
namespace {

constexpr std::size_t kCacheLineB = 64;
// Compiled code is so quick that memory sets its pace. Short blocks keep all columns streaming.
constexpr std::size_t kCompiledLanes = 64;
constexpr std::size_t kStepsPerPrefetch = 4;

// Returns the column's lanes: in place if they are plain doubles, or else converted into `space`.
Lanes load(const Kernels& kernels, const Column& column, std::size_t row, std::size_t n_lanes,
           double* space) {
  if (column.type == ElementType::float64 && column.stride_B == sizeof(double) &&
      reinterpret_cast<std::uintptr_t>(column.data) % alignof(double) == 0) {
    return {reinterpret_cast<const double*>(column.data) + row, false};
  }
  const bool uniform = column.stride_B == 0;
  if (!kernels.load(column, row, space, uniform ? 1 : n_lanes)) throw UnknownCode();
  return {space, uniform};
}

void prefetch(const Batch& batch, std::size_t first_row, std::size_t last_row) {
  constexpr std::size_t kRowsPerLine = kCacheLineB / sizeof(double);
  for (std::size_t row = first_row; row < std::min(last_row, batch.n_rows); row += kRowsPerLine) {
    for (const Column& column : batch.inputs) {
      __builtin_prefetch(column.data + static_cast<std::ptrdiff_t>(row) * column.stride_B, 0, 2);
    }
    __builtin_prefetch(batch.outputs + row, 1, 2);
  }
}

void interpret_block(Interpreter& interpreter, const Schedule& schedule, const Batch& batch,
                     const Kernels& kernels, std::size_t row, std::size_t n_lanes) {
  for (std::size_t n = 0; n < batch.inputs.size(); ++n) {
    interpreter.set_input(n,
                          load(kernels, batch.inputs[n], row, n_lanes, interpreter.input_space(n)));
  }
  // Memory would idle while the block is computed, so fetch the next one a little at a time.
  const std::size_t n_steps = interpreter.top_level_steps();
  for (std::size_t step = 0; step < n_steps; step += kStepsPerPrefetch) {
    const std::size_t last = std::min(step + kStepsPerPrefetch, n_steps);
    prefetch(batch, row + kBlockLanes + kBlockLanes * step / n_steps,
             row + kBlockLanes + kBlockLanes * last / n_steps);
    interpreter.run_part(step, last, n_lanes);
  }
  for (std::size_t n = 0; n < schedule.program.outputs.size(); ++n) {
    const Lanes result = interpreter.output(n);
    double* out = batch.outputs + n * batch.n_rows + row;
    if (result.uniform) {
      kernels.fill(result[0], out, n_lanes);
    } else {
      std::copy_n(result.data, n_lanes, out);
    }
  }
}

class CompiledRunner {
 public:
  CompiledRunner(const Batch& batch, const BatchOptions& options)
      : batch_(batch), options_(options), blocks_(batch.inputs.size()), inputs_(blocks_.size()) {}

  void run_block(std::size_t row, std::size_t n_lanes) {
    for (std::size_t n = 0; n < inputs_.size(); ++n) {
      const Column& column = batch_.inputs[n];
      if (column.stride_B == 0 && inputs_[n] != nullptr) continue;
      const Lanes lanes = load(options_.kernels, column, row, n_lanes, blocks_[n].lanes);
      if (lanes.uniform) options_.kernels.fill(lanes[0], blocks_[n].lanes, kBlockLanes);
      inputs_[n] = lanes.data;
    }
    options_.compiled(inputs_.data(), batch_.outputs + row, n_lanes);
  }

 private:
  const Batch& batch_;
  const BatchOptions& options_;
  std::vector<Block> blocks_;
  std::vector<const double*> inputs_;
};

// Long tasks keep threads off each other's pages. With loops, rows differ in cost: short ones
// then balance the work.
std::size_t rows_per_task(const Schedule& schedule, std::size_t n_rows, std::size_t n_threads) {
  if (schedule.has_loops()) return std::clamp<std::size_t>(n_rows / n_threads / 16, 1, kBlockLanes);
  return std::clamp<std::size_t>(n_rows / n_threads / 8, 1 << 15, 1 << 18) / kBlockLanes *
         kBlockLanes;
}

}  // namespace

void evaluate_batch(const Schedule& schedule, const Batch& batch, const BatchOptions& options) {
  if (batch.inputs.size() != schedule.program.n_inputs || options.n_threads == 0) {
    throw std::invalid_argument("expected a column for each input, and at least one thread");
  }
  const std::size_t task_rows = rows_per_task(schedule, batch.n_rows, options.n_threads);
  Tasks tasks((batch.n_rows + task_rows - 1) / task_rows, options.poll);
  const auto for_each_block = [&](std::size_t block_rows, auto&& run_block) {
    while (const auto task = tasks.take()) {
      const std::size_t end = std::min((*task + 1) * task_rows, batch.n_rows);
      for (std::size_t row = *task * task_rows; row < end; row += block_rows) {
        run_block(row, std::min(block_rows, end - row));
      }
    }
  };
  tasks.run(options.n_threads, [&] {
    if (options.compiled != nullptr) {
      CompiledRunner runner(batch, options);
      // Compiled loops cannot be interrupted, so look up between rows.
      for_each_block(schedule.has_loops() ? 1 : kCompiledLanes, [&](auto row, auto n_lanes) {
        runner.run_block(row, n_lanes);
        if (schedule.has_loops() && row % 16 == 0) tasks.checkpoint();
      });
    } else {
      Interpreter interpreter(schedule, options.kernels, [&] { tasks.checkpoint(); });
      for_each_block(kBlockLanes, [&](auto row, auto n_lanes) {
        interpret_block(interpreter, schedule, batch, options.kernels, row, n_lanes);
      });
    }
  });
}

}  // namespace pimfast::evaluate
