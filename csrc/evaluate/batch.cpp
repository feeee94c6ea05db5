#include "evaluate/batch.hpp"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "evaluate/interpreter.hpp"
#include "evaluate/workers.hpp"

namespace pimfast::evaluate {
namespace {

constexpr std::size_t kRowsPerCacheLine = 64 / sizeof(double);
constexpr std::size_t kStepsPerPrefetch = 4;

class InterpretedRunner {
 public:
  static constexpr std::size_t kLanes = kBlockLanes;

  InterpretedRunner(const Schedule& schedule, const Kernels& kernels, Tasks& tasks)
      : n_outputs_(schedule.program.outputs.size()),
        kernels_(kernels),
        interpreter_(schedule, kernels, [&tasks] { tasks.checkpoint(); }) {}

  void run_block(std::span<const Column> columns, std::size_t row, std::size_t n_lanes, double* out,
                 std::size_t out_stride) {
    for (std::size_t n = 0; n < columns.size(); ++n) load_input(columns[n], n, row, n_lanes);
    // Memory would idle while the block is computed, so fetch a later one a little at a time.
    const Column output{reinterpret_cast<const char*>(out), sizeof(double), ElementType::float64};
    const std::size_t n_steps = interpreter_.top_level_steps();
    const std::size_t n_parts = n_steps / kStepsPerPrefetch + 1;
    const std::size_t rows_at_a_time =
        (kLanes / kRowsPerCacheLine / n_parts + 1) * kRowsPerCacheLine;
    std::size_t ahead = 2 * kLanes;
    for (std::size_t step = 0; step < n_steps; step += kStepsPerPrefetch) {
      const std::size_t end = std::min(ahead + rows_at_a_time, 3 * kLanes);
      for (const Column& column : columns) prefetch(column, row + ahead, row + end);
      prefetch(output, std::exchange(ahead, end), end);
      interpreter_.run_part(step, std::min(step + kStepsPerPrefetch, n_steps), n_lanes);
    }
    for (std::size_t n = 0; n < n_outputs_; ++n) {
      interpreter_.copy(interpreter_.output(n), out + n * out_stride, n_lanes);
    }
  }

 private:
  void load_input(const Column& column, std::size_t input, std::size_t row, std::size_t n_lanes) {
    if (holds_plain(column, ElementType::float64)) {
      interpreter_.set_input(input,
                             {reinterpret_cast<const double*>(address_of(column, row)), false});
    } else {
      double* space = interpreter_.input_space(input);
      interpreter_.set_input(input, read_reals(kernels_, column, row, n_lanes, space));
    }
  }

  const std::size_t n_outputs_;
  const Kernels& kernels_;
  Interpreter interpreter_;
};

// A thread gets its tasks in rising order, so it only ever moves on to later chunks.
void run_tasks(const Schedule& schedule, const Batch& batch, const BatchOptions& options,
               Tasks& tasks, std::size_t task_rows) {
  NativeRunner native(options.native, options.kernels, batch.inputs.size(), tasks);
  std::optional<InterpretedRunner> interpreted;
  std::vector<Column> chunks(batch.inputs.begin(), batch.inputs.end());
  const std::size_t block_rows = options.native.run ? kMostLanes : kBlockLanes;
  while (const auto task = tasks.take()) {
    const std::size_t first = batch.first_row + *task * task_rows;
    const std::size_t task_end = std::min(first + task_rows, batch.end_row);
    for (std::size_t row = first, end; row < task_end; row = end) {
      end = std::min(row + block_rows, task_end);
      for (Column& chunk : chunks) {
        while (chunk.end_row <= row) chunk = *chunk.next_chunk;
        end = std::min(end, chunk.end_row);
      }
      if (native.run_block(chunks, row, end - row, batch.outputs + row, batch.n_rows)) continue;
      if (!interpreted) interpreted.emplace(schedule, options.kernels, tasks);
      for (; row < end; row += kBlockLanes) {
        interpreted->run_block(chunks, row, std::min(kBlockLanes, end - row), batch.outputs + row,
                               batch.n_rows);
      }
    }
  }
}

// Long tasks keep threads off each other's pages. With loops, rows differ in cost: short ones
// then balance the work.
std::size_t rows_per_task(const Schedule& schedule, std::size_t n_rows, std::size_t n_threads) {
  if (schedule.has_uneven_rows()) {
    return std::clamp<std::size_t>(n_rows / n_threads / 16, 1, kBlockLanes);
  }
  if (schedule.has_loops()) return 4 * kBlockLanes;
  return std::clamp<std::size_t>(n_rows / n_threads / 8, 1 << 15, 1 << 18) / kBlockLanes *
         kBlockLanes;
}

}  // namespace

void evaluate_batch(const Schedule& schedule, const Batch& batch, const BatchOptions& options) {
  if (batch.inputs.size() != schedule.program.n_inputs || options.n_threads == 0) {
    throw std::invalid_argument("expected a column for each input, and at least one thread");
  }
  const std::size_t n_rows = batch.end_row - batch.first_row;
  const std::size_t step = std::max<std::size_t>(options.native.least_rows, 1);
  const std::size_t task_rows =
      (rows_per_task(schedule, n_rows, options.n_threads) + step - 1) / step * step;
  Tasks tasks((n_rows + task_rows - 1) / task_rows, options.poll);
  tasks.run(options.n_threads, [&] { run_tasks(schedule, batch, options, tasks, task_rows); });
}

void evaluate_in_turn(const Schedule& schedule, const Batch& batch, std::span<const int> fed_by,
                      const BatchOptions& options) {
  const std::size_t n_inputs = schedule.program.n_inputs;
  if (batch.inputs.size() != n_inputs || fed_by.size() != n_inputs) {
    throw std::invalid_argument("expected a column and a source for each input");
  }
  std::vector<double> inputs(n_inputs), outputs(schedule.program.outputs.size());
  Tasks tasks(1, options.poll);
  for (std::size_t row = 0; row < batch.n_rows; ++row) {
    if (row % kBlockLanes == 0) tasks.checkpoint();
    for (std::size_t n = 0; n < n_inputs; ++n) {
      if (row > 0 && fed_by[n] >= 0) {
        inputs[n] = outputs.at(static_cast<std::size_t>(fed_by[n]));
      } else {
        options.kernels.load(batch.inputs[n], row, &inputs[n], 1);
      }
    }
    evaluate_one(schedule, inputs.data(), outputs.data());
    for (std::size_t n = 0; n < outputs.size(); ++n) {
      batch.outputs[n * batch.n_rows + row] = outputs[n];
    }
  }
}

}  // namespace pimfast::evaluate
