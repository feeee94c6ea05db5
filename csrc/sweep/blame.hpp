// Which inputs make a program's bounds wide. It only guides the search, and changes no result.
#pragma once

#include <span>
#include <vector>

#include "evaluate/program.hpp"
#include "sweep/bounds.hpp"

namespace pimfast::sweep {

class Blame {
 public:
  Blame(const evaluate::Program& program, const Bounds& bounds);

  // Returns a share for each input, after the bounds have run. That of an input which cannot change
  // any output is negative.
  std::span<const double> of_inputs();

 private:
  void pass_on(std::size_t position, double share);
  void pass_through_choice(const evaluate::Instruction& choice, const Interval& result,
                           double share);
  void pass_into_block(std::size_t closer, double share);
  template <typename Weight>
  void divide(double share, std::span<const evaluate::ValueId> values, Weight weight_of);
  void add(evaluate::ValueId value, double share);

  const evaluate::Program& program_;
  const Bounds& bounds_;
  const std::vector<Interval>& values_;
  std::vector<double> shares_;
  std::vector<evaluate::ValueId> read_;
};

}  // namespace pimfast::sweep
