// Loops over one block of lanes, compiled once for each instruction set.
#pragma once

#include <cstddef>
#include <cstdint>

#include "evaluate/column.hpp"
#include "evaluate/opcodes.hpp"

namespace pimfast::evaluate {

struct Kernels {
  using Arithmetic = void (*)(const double* a, const double* b, const double* c, const double* d,
                              double* out, std::size_t n, const double* weights);

  const char* name;
  // By opcode, then by a mask whose bit k says that operand k is one value for all lanes.
  Arithmetic arithmetic[kArithmeticOpcodes][1 << kMaxOperands];
  void (*lookup)(const double* table, std::size_t size, const double* positions, double* out,
                 std::size_t n);
  // out[k] = first + k
  void (*ramp)(double first, double* out, std::size_t n);
  void (*fill)(double value, double* out, std::size_t n);
  // For integers from 0 up, returns a number that none of them exceeds. Otherwise returns NaN.
  double (*load)(const Column& column, std::size_t first_row, double* out, std::size_t n);
  // Reads numbers or bits, and says whether all are integers that fit.
  bool (*load_integers)(const Column& column, std::size_t first_row, std::int32_t* out,
                        std::size_t n, IntegerRange* range);
  // Replaces each position by the dictionary's entry.
  void (*recode)(const std::int32_t* dictionary, std::size_t size, std::int32_t* values,
                 std::size_t n);
  // `least` must not be negative. The answer may be a false no, for a negative zero.
  bool (*all_within)(const double* values, std::size_t n, double least, double greatest);
  // Where a term is below `least`, it takes that place, and `index` takes that in `best`.
  void (*keep_least)(const double* terms, bool uniform, double index, double* least, double* best,
                     std::size_t n);
};

extern const Kernels kBaselineKernels;
extern const Kernels kAvx2Kernels;
extern const Kernels kAvx512Kernels;

}  // namespace pimfast::evaluate
