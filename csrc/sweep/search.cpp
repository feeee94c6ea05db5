#include "sweep/search.hpp"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <numbers>
#include <numeric>

#include "evaluate/interpreter.hpp"
#include "evaluate/workers.hpp"
#include "sweep/least.hpp"

namespace pimfast::sweep {
namespace {

using evaluate::Interpreter;
using evaluate::kBlockLanes;
using evaluate::Lanes;

constexpr std::size_t kLeastTasks = 1024;
constexpr std::size_t kMostTasks = 1 << 24;
constexpr std::size_t kBlocksPerTask = 4096;
constexpr std::size_t kBlocksPerCheckpoint = 256;

// One thread's place in the loop nest, and the values that it has there.
class Walker {
 public:
  Walker(const Plan& plan, const evaluate::Kernels& kernels, evaluate::Tasks& tasks)
      : plan_(plan),
        kernels_(kernels),
        least_(least_for(kernels)),
        tasks_(tasks),
        positions_(plan.stages.size()),
        counters_(plan.stages.size()),
        values_(plan.n_slots),
        is_objective_(plan.n_slots) {
    for (const Stage& stage : plan.stages) {
      interpreters_.push_back(stage.schedule == nullptr ? nullptr
                                                        : std::make_unique<Interpreter>(
                                                              *stage.schedule, kernels,
                                                              [&tasks] { tasks.checkpoint(); }));
    }
    for (const Variant& variant : plan.variants) {
      is_objective_[variant.first] = is_objective_[variant.second] = true;
    }
  }

  void run(std::size_t first_block, std::size_t last_block, Reduction& reduction) {
    move_to(first_block);
    std::size_t stale = 0;
    for (std::size_t block = first_block; block < last_block; ++block) {
      if (block % kBlocksPerCheckpoint == 0) tasks_.checkpoint();
      n_lanes_ = std::min(kBlockLanes, plan_.stages[plan_.lane_loop].length - first_lane());
      for (std::size_t level = stale; level < plan_.stages.size(); ++level) run_stage(level);
      report(reduction);
      stale = advance();
    }
  }

 private:
  std::size_t first_lane() const { return positions_[plan_.lane_loop]; }
  std::size_t step_of(std::size_t loop) const { return loop == plan_.lane_loop ? kBlockLanes : 1; }

  void move_to(std::size_t block) {
    for (std::size_t loop = positions_.size(); loop-- > 0; block /= plan_.n_steps(loop)) {
      positions_[loop] = block % plan_.n_steps(loop) * step_of(loop);
    }
  }

  // Returns the outermost loop that has moved.
  std::size_t advance() {
    std::size_t loop = positions_.size();
    while (loop-- > 0) {
      if ((positions_[loop] += step_of(loop)) < plan_.stages[loop].length) return loop;
      positions_[loop] = 0;
    }
    return 0;
  }

  template <typename Number>
  Number offset(const std::vector<Number>& strides) const {
    return std::inner_product(strides.begin(), strides.end(), positions_.begin(), Number{0});
  }

  void store(Slot slot, Lanes lanes) {
    values_[slot].lanes = lanes;
    if (is_objective_[slot]) values_[slot].least = least_(lanes.data, lanes.uniform ? 1 : n_lanes_);
  }

  void run_stage(std::size_t level) {
    const Stage& stage = plan_.stages[level];
    for (Slot slot : stage.counters) {
      const bool uniform = level != plan_.lane_loop;
      double* counter = counters_[level].lanes;
      kernels_.ramp(static_cast<double>(positions_[level]), counter, uniform ? 1 : n_lanes_);
      store(slot, {counter, uniform});
    }
    for (const auto& [slot, values, strides] : stage.tables) {
      store(slot, {values.data() + offset(strides), strides[plan_.lane_loop] == 0});
    }
    if (Interpreter* interpreter = interpreters_[level].get()) {
      for (std::size_t n = 0; n < stage.inputs.size(); ++n) {
        interpreter->set_input(n, values_[stage.inputs[n]].lanes);
      }
      interpreter->run(n_lanes_);
      for (std::size_t n = 0; n < stage.outputs.size(); ++n) {
        store(stage.outputs[n], interpreter->output(n));
      }
    }
  }

  LaneNumbers lane_numbers(const Numbering& numbering) const {
    const auto& [strides, offsets] = numbering;
    return {offset(strides), strides[plan_.lane_loop],
            offsets.empty() ? nullptr : offsets.data() + first_lane()};
  }

  void report(Reduction& reduction) const {
    const LaneNumbers points = lane_numbers(plan_.points), cells = lane_numbers(plan_.cells);
    for (const Variant& variant : plan_.variants) {
      Results results{n_lanes_, values_[variant.first], values_[variant.second], points, cells};
      results.points.base += variant.point_offset;
      results.cells.base += variant.cell_offset;
      reduction.add(results);
    }
  }

  const Plan& plan_;
  const evaluate::Kernels& kernels_;
  const Least least_;
  evaluate::Tasks& tasks_;
  std::vector<std::unique_ptr<Interpreter>> interpreters_;
  std::vector<std::size_t> positions_;
  std::vector<evaluate::Block> counters_;
  std::vector<Value> values_;
  std::vector<char> is_objective_;
  std::size_t n_lanes_ = 0;
};

// Visits the tasks in a scattered order. Reductions then meet good points early, even if costs
// fall along the grid, and chunks take equally long, even if points do not.
class Scatter {
 public:
  explicit Scatter(std::size_t n_blocks)
      : n_blocks_(n_blocks),
        task_blocks_(std::max(std::clamp<std::size_t>(n_blocks / kLeastTasks, 1, kBlocksPerTask),
                              n_blocks / kMostTasks)),
        n_tasks_((n_blocks + task_blocks_ - 1) / task_blocks_),
        leap_(static_cast<std::size_t>(static_cast<double>(n_tasks_) / std::numbers::phi)) {
    while (std::gcd(leap_, n_tasks_) != 1) ++leap_;
  }

  std::size_t n_tasks() const { return n_tasks_; }

  std::pair<std::size_t, std::size_t> blocks_of(std::size_t task) const {
    const std::size_t first = task * leap_ % n_tasks_ * task_blocks_;
    return {first, std::min(first + task_blocks_, n_blocks_)};
  }

 private:
  const std::size_t n_blocks_, task_blocks_, n_tasks_;
  std::size_t leap_;
};

}  // namespace

std::vector<Candidate> search(const Plan& plan,
                              const std::function<std::unique_ptr<Reduction>()>& make_reduction,
                              const SearchOptions& options) {
  verify(plan);
  if (options.chunk >= options.n_chunks) throw std::invalid_argument("no such chunk");
  const Scatter scatter(plan.n_blocks());
  const std::size_t first_task = scatter.n_tasks() * options.chunk / options.n_chunks;
  const std::size_t n_tasks =
      scatter.n_tasks() * (options.chunk + 1) / options.n_chunks - first_task;
  std::atomic<std::size_t> n_done = 0;
  evaluate::Tasks tasks(n_tasks, [&] {
    if (options.poll) options.poll(n_tasks ? static_cast<double>(n_done) / n_tasks : 1);
  });

  std::vector<Candidate> kept;
  std::mutex keeping;
  tasks.run(options.n_threads, [&] {
    Walker walker(plan, options.kernels, tasks);
    const std::unique_ptr<Reduction> reduction = make_reduction();
    for (; const auto task = tasks.take(); ++n_done) {
      const auto [first, last] = scatter.blocks_of(first_task + *task);
      walker.run(first, last, *reduction);
    }
    const std::vector<Candidate> own = reduction->finish();
    const std::lock_guard lock(keeping);
    kept.insert(kept.end(), own.begin(), own.end());
  });
  return kept;
}

}  // namespace pimfast::sweep
