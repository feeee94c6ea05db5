// Feeding a batch to the native code that was made for its program.
#pragma once

#include <exception>
#include <memory>
#include <span>
#include <vector>

#include "evaluate/reading.hpp"
#include "evaluate/workers.hpp"

namespace pimfast::evaluate {

// All inputs of a block hold int32, or none does.
struct CompiledInput {
  enum Holds : int { float64, int64, int32 };

  const void* data;
  Holds holds;
  // Of int32 only. While it computes, the code fetches the column's own bytes from `later` on.
  IntegerRange range = {};
  std::uintptr_t later = 0;
  std::ptrdiff_t stride_B = 0;
};

// The results are void: an int64 is negative or has more than 52 bits, or an int32 needs checks.
inline constexpr int kNeedsReals = 2;

// Compiled loops call `must_stop` now and then, and end early once it has returned true.
struct Watch {
  int (*must_stop)(void* context);
  void* context;
  unsigned n_blocks = 0;
  int has_stopped = 0;
};

// Native code made for a program. It writes each output `out_stride` values after the one before,
// and returns 0 if no result is void, or is NaN for an unknown code.
using CompiledBlock = int (*)(const CompiledInput* inputs, double* out, std::size_t out_stride,
                              std::size_t n_lanes, Watch* watch);

class CompiledRunner {
 public:
  // The code keeps its values in registers, and sets up its constants once for each block.
  static constexpr std::size_t kLanes = kMostLanes;

  CompiledRunner(CompiledBlock code, const Kernels& kernels, std::size_t n_inputs, Tasks& tasks);

  void run_block(std::span<const Column> columns, std::size_t row, std::size_t n_lanes, double* out,
                 std::size_t out_stride);

 private:
  union alignas(64) Space {
    double reals[kLanes + 8];  // The padding keeps spaces out of each other's cache sets.
    std::int32_t integers[kLanes];
  };

  bool run_narrow(std::span<const Column> columns, std::size_t row, std::size_t n_lanes,
                  double* out, std::size_t out_stride);
  void run_wide(std::span<const Column> columns, std::size_t row, std::size_t n_lanes, double* out,
                std::size_t out_stride);
  void convert(const Column& column, std::size_t input, std::size_t row, std::size_t n_lanes);
  int run_code(double* out, std::size_t out_stride, std::size_t n_lanes);
  static int must_stop(void* context);

  const CompiledBlock code_;
  const Kernels& kernels_;
  Tasks& tasks_;
  Watch watch_{must_stop, this};
  std::exception_ptr reason_to_stop_;
  std::vector<CompiledInput> inputs_;
  std::unique_ptr<Space[]> spaces_;
};

}  // namespace pimfast::evaluate
