// Running a program on intervals.
#pragma once

#include <functional>
#include <vector>

#include "clocks.h"
#include "evaluate/program.hpp"
#include "sweep/interval.hpp"

namespace pimfast::sweep {

class Bounds {
 public:
  // The program must be verified. `checkpoint` is called during long loops, and may throw.
  Bounds(const evaluate::Program& program, std::function<void()> checkpoint);

  Interval& input(std::size_t number) { return values_[program_.first_input() + number]; }
  void run() { run_range(0, program_.instructions.size(), 1); }
  const Interval& output(std::size_t number) const { return values_[program_.outputs[number]]; }

  const std::vector<Interval>& values() const { return values_; }
  // For an instruction that opens or closes a block, the position of its other end.
  std::size_t other_end(std::size_t position) const { return other_ends_[position]; }

 private:
  // `iterations` is the most that the loops around these instructions make.
  void run_range(std::size_t first, std::size_t end, double iterations);
  Interval run_lookup(const evaluate::Instruction& lookup) const;
  Interval run_sum(std::size_t opener, double iterations);
  Interval run_recurrence(std::size_t opener, double iterations);
  Interval run_timeline(std::size_t opener, double iterations);
  void run_jobs_in_loop(std::size_t opener, double iterations);
  Interval& result_of(std::size_t position) {
    return values_[program_.first_computed() + position];
  }
  const Interval& operand(std::size_t position, std::size_t number) const {
    return values_[program_.instructions[position].operands[number]];
  }

  const evaluate::Program& program_;
  std::function<void()> checkpoint_;
  std::vector<Interval> values_;
  std::vector<std::size_t> other_ends_;
  std::vector<double> clock_space_;
  // What the last step of the innermost recurrence left, and what its present step leaves.
  std::vector<Interval> before_, left_;
  pimfast_clocks clocks_{};
  std::size_t n_turns_ = 0;
};

}  // namespace pimfast::sweep
