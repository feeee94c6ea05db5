#include "evaluate/batch.hpp"

#include <algorithm>
#include <cstdint>
#include <exception>
#include <memory>
#include <vector>

#include "evaluate/interpreter.hpp"
#include "evaluate/workers.hpp"

namespace pimfast::evaluate {
namespace {

constexpr std::size_t kRowsPerCacheLine = 64 / sizeof(double);
constexpr std::size_t kStepsPerPrefetch = 4;
// Compiled code keeps its values in registers, and sets up its constants once for each block.
constexpr std::size_t kCompiledLanes = 2048;

bool holds_plain(const Column& column, ElementType type) {
  return column.type == type && column.stride_B == sizeof(double);
}

Lanes convert(const Kernels& kernels, const Column& column, std::size_t row, std::size_t n_lanes,
              double* space) {
  const bool uniform = column.stride_B == 0;
  const std::size_t n = uniform ? 1 : n_lanes;
  double at_most = kernels.load(column, row, space, n);
  if (const auto last_code = static_cast<double>(column.n_categories - 1);
      last_code >= 0 && !(at_most <= last_code)) {
    if (!kernels.all_within(space, n, 0, last_code)) throw UnknownCode();
    at_most = last_code;
  }
  return {space, uniform, column.type != ElementType::float64, at_most};
}

class InterpretedRunner {
 public:
  InterpretedRunner(const Schedule& schedule, const Batch& batch, const Kernels& kernels,
                    Tasks& tasks)
      : schedule_(schedule),
        batch_(batch),
        kernels_(kernels),
        interpreter_(schedule, kernels, [&tasks] { tasks.checkpoint(); }) {}

  void run_block(std::size_t row, std::size_t n_lanes) {
    for (std::size_t n = 0; n < batch_.inputs.size(); ++n) load_input(n, row, n_lanes);
    // Memory would idle while the block is computed, so fetch the next one a little at a time.
    const std::size_t n_steps = interpreter_.top_level_steps();
    const std::size_t end = std::min(row + 2 * kBlockLanes, batch_.n_rows);
    const std::size_t n_parts = n_steps / kStepsPerPrefetch + 1;
    const std::size_t rows_at_a_time =
        (kBlockLanes / kRowsPerCacheLine / n_parts + 1) * kRowsPerCacheLine;
    std::size_t fetched = row + kBlockLanes;
    for (std::size_t step = 0; step < n_steps; step += kStepsPerPrefetch) {
      prefetch(fetched, std::min(fetched + rows_at_a_time, end));
      fetched += rows_at_a_time;
      interpreter_.run_part(step, std::min(step + kStepsPerPrefetch, n_steps), n_lanes);
    }
    for (std::size_t n = 0; n < schedule_.program.outputs.size(); ++n)
      store_output(n, row, n_lanes);
  }

 private:
  void load_input(std::size_t input, std::size_t row, std::size_t n_lanes) {
    const Column& column = batch_.inputs[input];
    if (holds_plain(column, ElementType::float64)) {
      interpreter_.set_input(input, {reinterpret_cast<const double*>(column.data) + row, false});
    } else {
      double* space = interpreter_.input_space(input);
      interpreter_.set_input(input, convert(kernels_, column, row, n_lanes, space));
    }
  }

  // Were it not inlined, GCC would take it for a function without effect and drop its calls.
  [[gnu::always_inline]] void prefetch(std::size_t first_row, std::size_t end) const {
    for (const Column& column : batch_.inputs) {
      for (std::size_t row = first_row; row < end; row += kRowsPerCacheLine) {
        __builtin_prefetch(column.data + static_cast<std::ptrdiff_t>(row) * column.stride_B, 0, 2);
      }
    }
    for (std::size_t row = first_row; row < end; row += kRowsPerCacheLine) {
      __builtin_prefetch(batch_.outputs + row, 1, 2);
    }
  }

  void store_output(std::size_t output, std::size_t row, std::size_t n_lanes) {
    const Lanes result = interpreter_.output(output);
    double* out = batch_.outputs + output * batch_.n_rows + row;
    if (result.uniform) {
      kernels_.fill(result[0], out, n_lanes);
    } else {
      std::copy_n(result.data, n_lanes, out);
    }
  }

  const Schedule& schedule_;
  const Batch& batch_;
  const Kernels& kernels_;
  Interpreter interpreter_;
};

// Memory sets the pace of compiled code, so it reads int64 and float64 columns itself, all at once.
class CompiledRunner {
 public:
  CompiledRunner(const Batch& batch, const BatchOptions& options, Tasks& tasks)
      : batch_(batch),
        options_(options),
        tasks_(tasks),
        inputs_(batch.inputs.size()),
        spaces_(new Space[inputs_.size()]) {}

  void run_block(std::size_t row, std::size_t n_lanes) {
    for (std::size_t n = 0; n < inputs_.size(); ++n) load_input(n, row, n_lanes);
    const int found = run_compiled(row, n_lanes);
    if (found == 0) return;
    // An unknown code is one of the causes of a NaN, and the only one that is an error.
    for (std::size_t n = 0; n < inputs_.size(); ++n) {
      const bool is_needed = (found & kFoundLargeInteger) || batch_.inputs[n].n_categories > 0;
      if (inputs_[n].holds_integers && is_needed) {
        convert(options_.kernels, batch_.inputs[n], row, n_lanes, spaces_[n].lanes);
        inputs_[n] = {spaces_[n].lanes, false};
      }
    }
    if (found & kFoundLargeInteger) run_compiled(row, n_lanes);
  }

 private:
  struct alignas(64) Space {
    double lanes[kCompiledLanes];
  };

  int run_compiled(std::size_t row, std::size_t n_lanes) {
    const int found = options_.compiled(inputs_.data(), batch_.outputs + row, batch_.n_rows, n_lanes, &watch_);
    if (reason_to_stop_) std::rethrow_exception(reason_to_stop_);
    return found;
  }

  // An exception must not pass through the compiled C, so it waits until that has returned.
  static int must_stop(void* context) {
    auto& runner = *static_cast<CompiledRunner*>(context);
    try {
      runner.tasks_.checkpoint();
    } catch (...) {
      runner.reason_to_stop_ = std::current_exception();
    }
    return runner.reason_to_stop_ != nullptr;
  }

  void load_input(std::size_t input, std::size_t row, std::size_t n_lanes) {
    const Column& column = batch_.inputs[input];
    const bool holds_integers = holds_plain(column, ElementType::int64);
    double* space = spaces_[input].lanes;
    if (holds_integers || holds_plain(column, ElementType::float64)) {
      inputs_[input] = {column.data + row * sizeof(double), holds_integers};
    } else if (column.stride_B != 0 || inputs_[input].data == nullptr) {
      convert(options_.kernels, column, row, n_lanes, space);
      if (column.stride_B == 0) options_.kernels.fill(space[0], space, kCompiledLanes);
      inputs_[input] = {space, false};
    }
  }

  const Batch& batch_;
  const BatchOptions& options_;
  Tasks& tasks_;
  Watch watch_{must_stop, this};
  std::exception_ptr reason_to_stop_;
  std::vector<CompiledInput> inputs_;
  std::unique_ptr<Space[]> spaces_;
};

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
      CompiledRunner runner(batch, options, tasks);
      for_each_block(kCompiledLanes,
                     [&](auto row, auto n_lanes) { runner.run_block(row, n_lanes); });
    } else {
      InterpretedRunner runner(schedule, batch, options.kernels, tasks);
      for_each_block(kBlockLanes, [&](auto row, auto n_lanes) { runner.run_block(row, n_lanes); });
    }
  });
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
