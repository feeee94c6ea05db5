// Runs a timeline of a schedule for one row. Its jobs depend on each other, so it has no lanes.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "clocks.h"
#include "evaluate/schedule.hpp"

namespace pimfast::evaluate {

// One stretch of work, in the timeline's unit of time.
struct Event {
  enum class Kind { host, job, kernel };

  Kind kind;
  int label;  // What the job's mode holds beyond its flags.
  int queue;
  double start, end;
};

// The events of the first jobs, up to about `limit`.
struct Recording {
  std::size_t limit;
  std::vector<Event> events = {};
};

// Makes the chosen job, whose mode was `mode`, and adds its events to the recording.
void record_job(pimfast_clocks& clocks, double mode, double submit, double busy, double kernel,
                Recording& recording);

// A job as the operands of `pimfast_choose` and of `pimfast_job`.
struct ListedJob {
  double first, count, mode, submit, busy, kernel;
};

// Returns when the jobs are done. It plays them all, however few of them are recorded.
double play_jobs(std::span<const ListedJob> jobs, int n_queues, Recording& recording);

class TimelineRunner {
 public:
  TimelineRunner(const Schedule& schedule, std::function<void()> checkpoint);

  // Where the caller puts the values that the timeline captures.
  double& value(ValueId id) { return values_[id]; }
  // Returns when all work is done. With a recording, it may stop before that.
  double run(const Scope& timeline, double n_queues, Recording* recording);

 private:
  void run_steps(const Scope& scope, double iterations, std::size_t depth);
  void run_loop(const Scope& loop, double count, double iterations, std::size_t depth);
  double run_fold(const Scope& fold, double count, double iterations, std::size_t depth);
  bool has_ended() const;

  const Schedule& schedule_;
  std::function<void()> checkpoint_;
  std::vector<double> values_, clock_space_;
  std::vector<std::vector<double>> round_spaces_;  // For each depth of loops.
  // For each depth too: what a recurrence's last step left, and what its present step leaves.
  std::vector<std::array<std::vector<double>, 2>> carried_;
  pimfast_clocks clocks_{};
  Recording* recording_ = nullptr;
  double chosen_mode_ = 0;
  std::size_t n_iterations_ = 0;
};

}  // namespace pimfast::evaluate
