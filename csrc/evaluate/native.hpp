// Feeding rows to the native code that pimfast/_evaluate/compiler.py has made for a program.
#pragma once

#include <exception>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "evaluate/reading.hpp"
#include "evaluate/workers.hpp"

namespace pimfast::evaluate {

// What native loops ask whether to stop. An exception must not pass through them, so it waits here.
struct Watch {
  Tasks& tasks;
  std::exception_ptr reason_to_stop = {};
};

// Returns the first output of one row, and writes all unless `outputs` is null. `watch` may be too.
using RowEntry = double (*)(Watch* watch, const double* inputs, double* outputs);

// Native code for columns of certain types.
struct BlockEntry {
  // It writes each output `out_stride` values after the one before. It returns 0 if the results are
  // void, as an integer was outside the range of valid rows.
  int (*run)(Watch* watch, const void* const* columns, std::size_t n_rows, double* out,
             std::size_t out_stride) = nullptr;
  std::size_t least_rows = 0;
};

// How many doubles hold the clocks of a timeline, or the state of its rounds.
inline constexpr std::size_t kTimelineState = 16;

// The type in which native code gets a column.
ElementType native_type(const Column& column);

// The addresses of the functions that native code calls, by name.
std::map<std::string, std::uintptr_t> native_helpers();

class NativeRunner {
 public:
  NativeRunner(BlockEntry entry, const Kernels& kernels, std::size_t n_inputs, Tasks& tasks);

  // Returns false if these rows are for the interpreter. There are at most kMostLanes.
  bool run_block(std::span<const Column> columns, std::size_t row, std::size_t n_lanes, double* out,
                 std::size_t out_stride);

 private:
  union alignas(64) Space {
    double reals[kMostLanes + 8];  // The padding keeps spaces out of each other's cache sets.
    std::int32_t integers[kMostLanes];
  };

  const void* read(const Column& column, std::size_t input, std::size_t row, std::size_t n_lanes);

  const BlockEntry entry_;
  const Kernels& kernels_;
  Watch watch_;
  std::vector<const void*> inputs_;
  std::unique_ptr<Space[]> spaces_;
};

}  // namespace pimfast::evaluate
