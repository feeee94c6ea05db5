// A program without loops, laid out to run on one tile of rows at a time.
//
// A tile fits the vector registers, so a result that only the next step needs is never stored. Rows
// also come from memory evenly, and not in bursts.
#pragma once

#include <cstddef>
#include <cstdint>

#include "evaluate/opcodes.hpp"

namespace pimfast::evaluate {

// The tile of every instruction set divides it.
inline constexpr std::size_t kTileLanes = 64;
inline constexpr std::size_t kNoOperand = kMaxOperands;

// These are calls of the C library, or as slow as one.
static constexpr bool is_slow(Opcode opcode) {
  return opcode == Opcode::power || opcode == Opcode::float32 ||
         (opcode >= Opcode::sqrt && opcode <= Opcode::next_pow2);
}

// `in_registers` is the operand that the step before has computed, or kNoOperand.
static constexpr unsigned variant_of(Opcode opcode, std::size_t in_registers) {
  return static_cast<unsigned>(opcode) * (kMaxOperands + 1) + static_cast<unsigned>(in_registers);
}

struct TapeStep {
  unsigned variant;
  const double* operands[kMaxOperands];
  double* out;  // Null unless the result must be stored.
  double weights[kMaxWeights];
};

struct TapeInput {
  enum class Holds { float64, int64, int32 };

  const void* data;
  Holds holds;
  double* tile;
  // The tape leaves out the checks that integers in this range pass.
  std::int64_t least, greatest;
};

struct Tape {
  const TapeInput* inputs;
  const TapeStep* steps;
  const double* const* outputs;
  std::size_t n_inputs, n_steps, n_outputs;
};

// `n_lanes` is a multiple of kTileLanes. The results are void, and false is returned, if an int64
// leaves its range.
using RunTape = bool (*)(const Tape& tape, std::size_t n_lanes, double* out,
                         std::size_t out_stride);

bool run_tape_avx2(const Tape& tape, std::size_t n_lanes, double* out, std::size_t out_stride);
bool run_tape_avx512(const Tape& tape, std::size_t n_lanes, double* out, std::size_t out_stride);

}  // namespace pimfast::evaluate
