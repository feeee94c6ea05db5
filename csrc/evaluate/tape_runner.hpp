// Laying a schedule out as a tape, and feeding it the columns of a batch.
#pragma once

#include <deque>
#include <span>
#include <vector>

#include "evaluate/reading.hpp"
#include "evaluate/schedule.hpp"
#include "evaluate/tape.hpp"

namespace pimfast::evaluate {

class TapeRunner {
 public:
  static constexpr std::size_t kLanes = 16 * kTileLanes;

  // Whether a tape can run this batch, and is likely to be faster than the interpreter.
  static bool suits(const Schedule& schedule, const Kernels& kernels,
                    std::span<const Column> columns, std::size_t n_rows);

  TapeRunner(const Schedule& schedule, const Kernels& kernels, std::span<const Column> columns);

  // Returns how many of the rows it has done. The others are for the interpreter.
  std::size_t run_block(std::span<const Column> columns, std::size_t row, std::size_t n_lanes,
                        double* out, std::size_t out_stride);

 private:
  struct alignas(64) Tile {
    double lanes[kTileLanes];
  };
  union alignas(64) Space {
    double reals[kLanes + 8];  // The padding keeps spaces out of each other's cache sets.
    std::int32_t integers[kLanes];
  };

  std::vector<Step> without_input_checks(const Schedule& schedule, std::vector<ValueId>& outputs);
  void lay_out(const Program& program, const std::vector<Step>& steps,
               const std::vector<ValueId>& outputs);
  bool read_input(const Column& column, std::size_t number, std::size_t row, std::size_t n_lanes);

  const Kernels& kernels_;
  std::deque<Tile> tiles_;
  std::vector<Space> spaces_;
  std::vector<TapeInput> inputs_;
  std::vector<TapeStep> steps_;
  std::vector<const double*> outputs_;
  std::size_t n_blocks_to_skip_ = 0;
};

}  // namespace pimfast::evaluate
