// Runs a schedule over a block of lanes, one operation at a time.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "evaluate/kernels.hpp"
#include "evaluate/schedule.hpp"
#include "evaluate/timeline.hpp"

namespace pimfast::evaluate {

// Small enough that the live values stay in the first-level cache. A power of two is slower, as
// blocks then compete for the same sets of that cache.
inline constexpr std::size_t kBlockLanes = 320;

struct alignas(64) Block {
  double lanes[kBlockLanes];
};

// One value for each lane or, if uniform, one for them all, which is then computed only once.
struct Lanes {
  const double* data;
  bool uniform;
  // What is known of all lanes: that they are whole, and lie from 0 up to some number.
  bool whole = false;
  double at_most = kNaN;

  double operator[](std::size_t lane) const { return data[uniform ? 0 : lane]; }
};

// Holds the scratch space of one thread. The schedule is only read, so threads can share it.
class Interpreter {
 public:
  // `checkpoint` is called now and then during long loops, and may throw to end them.
  Interpreter(const Schedule& schedule, const Kernels& kernels,
              std::function<void()> checkpoint = {});

  // Space for an input's lanes, if they are not in memory already. `run` overwrites it.
  double* input_space(std::size_t input) { return space(schedule_.program.first_input() + input); }
  void set_input(std::size_t input, Lanes lanes) {
    values_[schedule_.program.first_input() + input] = lanes;
  }

  void run(std::size_t n_lanes) { run_steps(schedule_.scopes[0], 0, top_level_steps(), n_lanes); }
  // Runs the top-level steps from `first` up to `last`, for callers with work to do in between.
  void run_part(std::size_t first, std::size_t last, std::size_t n_lanes) {
    run_steps(schedule_.scopes[0], first, last, n_lanes);
  }
  std::size_t top_level_steps() const { return schedule_.scopes[0].steps.size(); }

  // Makes timelines note their events.
  void record_into(Recording& recording) { recording_ = &recording; }

  Lanes output(std::size_t number) const { return values_[schedule_.program.outputs[number]]; }
  void copy(Lanes source, double* out, std::size_t n_lanes) const;

 private:
  // Consecutive iterations of one outer lane's loop.
  struct Segment {
    std::size_t lane;
    std::size_t first_index;
    std::size_t length;
    double iterations;
  };

  double* space(std::size_t value) { return spaces_[value]; }
  void run_steps(const Scope& scope, std::size_t first, std::size_t last, std::size_t n_lanes);
  bool is_idle_check(const Step& step, std::size_t n_lanes);
  void run_arithmetic(const Step& step, std::size_t n_lanes);
  void run_lookup(const Step& step, std::size_t n_lanes);
  void run_loop(const Scope& outer, const Step& step, std::size_t n_lanes);
  void run_block(const Scope& outer, const Step& step, std::size_t n_lanes);
  void run_timeline(const Step& step, std::size_t n_lanes);
  void enter_with_same_lanes(const Scope& outer, const Scope& loop);
  void run_options(const Scope& outer, const Step& step, std::size_t n_lanes);
  void run_recurrence(const Scope& outer, const Step& step, std::size_t n_lanes);
  void run_carrying(const Scope& recurrence, const Step& step, std::size_t n_lanes);
  double* kept_space(const Scope& loop, std::size_t number);
  void count_block();
  bool are_uniform(const std::vector<Capture>& captures) const;
  void run_segments(const Scope& loop, std::vector<Segment>& segments, double* results);
  template <typename ValueOf>
  void spread(ValueId value, const std::vector<Segment>& segments, bool uniform, ValueOf value_of);

  const Schedule& schedule_;
  const Kernels& kernels_;
  std::function<void()> checkpoint_;
  std::size_t loop_blocks_run_ = 0;
  std::unique_ptr<Block[]> blocks_;
  std::vector<double*> spaces_;
  std::vector<Lanes> values_;
  std::vector<std::vector<Segment>> segments_;  // For each scope.
  std::vector<std::vector<Block>> kept_;        // What each scope keeps between iterations.
  std::unique_ptr<TimelineRunner> timelines_;
  Recording* recording_ = nullptr;
};

// Returns the first output for one row, and writes all to `outputs` unless that is null. It never
// throws: running out of memory gives NaN.
double evaluate_one(const Schedule& schedule, const double* inputs, double* outputs) noexcept;

}  // namespace pimfast::evaluate
