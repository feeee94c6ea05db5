// A flat program, and the verifier that makes running it safe.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "evaluate/opcodes.hpp"

namespace pimfast::evaluate {

using ValueId = std::uint32_t;

inline constexpr std::size_t kMaxValues = 200'000;
inline constexpr std::size_t kMaxTableSize = 1 << 20;
inline constexpr std::size_t kMaxLoopDepth = 20;
inline constexpr std::size_t kMaxCarried = 256;
inline constexpr int kMaxQueues = 4096;
// A loop gives NaN if its count, times those of the loops around it, is larger than this.
inline constexpr double kMaxIterations = 1 << 30;

struct Instruction {
  Opcode opcode;
  std::array<ValueId, kMaxOperands> operands;
};

// Values are numbered: first the constants, then the inputs, then one for each instruction.
struct Program {
  std::vector<double> constants;
  std::size_t n_inputs = 0;
  std::vector<Instruction> instructions;
  std::vector<std::vector<double>> tables;
  std::vector<ValueId> outputs;

  ValueId first_input() const { return static_cast<ValueId>(constants.size()); }
  ValueId first_computed() const { return static_cast<ValueId>(constants.size() + n_inputs); }
  std::size_t n_values() const { return first_computed() + instructions.size(); }
};

// Both throw std::invalid_argument.
Opcode opcode_named(std::string_view name);
void verify(const Program& program);

}  // namespace pimfast::evaluate
