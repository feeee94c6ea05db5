// A verified program arranged for the interpreter: fused, nested by loop, with storage assigned.
#pragma once

#include <vector>

#include "evaluate/program.hpp"

namespace pimfast::evaluate {

// Every block is a step `loop`. Its first operand is the count and the second the number of its
// scope.
struct Step {
  Opcode opcode;
  ValueId result;
  std::array<ValueId, kMaxOperands> operands;
  std::array<double, kMaxWeights> weights = {};
};

// Inside a loop the lanes are iterations, so a value from outside is spread over them.
struct Capture {
  ValueId outer;
  ValueId inner;
};

struct Scope {
  Opcode opener = Opcode::loop;
  std::vector<Step> steps;
  std::vector<Capture> captures;
  ValueId index = 0;
  ValueId term = 0;
  // The product of the counts of this loop and those around it.
  ValueId iterations = 0;
  std::size_t n_carried = 1;  // Of a recurrence.
};

struct Schedule {
  // Verifies the program first.
  explicit Schedule(Program source);

  bool has_loops() const { return scopes.size() > 1; }
  // Whether some rows may take far longer than others.
  bool has_uneven_rows() const;

  Program program;
  std::vector<Scope> scopes;  // The first is the top level.
  // Where each value lives. Values that are never needed together share a slot.
  std::vector<std::uint32_t> slots;
  std::size_t n_slots = 0;
};

}  // namespace pimfast::evaluate
