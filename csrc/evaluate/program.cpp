#include "evaluate/program.hpp"

#include <algorithm>
#include <stdexcept>
#include <string>

namespace pimfast::evaluate {
namespace {

void require(bool holds, const char* fault, std::size_t position) {
  if (!holds) {
    throw std::invalid_argument("instruction " + std::to_string(position) + ": " + fault);
  }
}

void verify_sizes(const Program& program) {
  if (program.n_inputs > kMaxValues || program.constants.size() > kMaxValues ||
      program.n_values() > kMaxValues) {
    throw std::invalid_argument("the program has more than " + std::to_string(kMaxValues) +
                                " values");
  }
  for (const auto& table : program.tables) {
    if (table.empty() || table.size() > kMaxTableSize) {
      throw std::invalid_argument("a table is empty or too large");
    }
  }
}

bool is_constant_up_to(const Program& program, ValueId value, double most) {
  if (value >= program.first_input()) return false;
  const double constant = program.constants[value];
  return constant >= 0 && constant <= most && constant == __builtin_floor(constant);
}

Opcode closer_of(Opcode opener) {
  if (opener == Opcode::loop) return Opcode::sum;
  if (opener == Opcode::options) return Opcode::least;
  return opener == Opcode::recurrence ? Opcode::until : Opcode::end;
}

}  // namespace

Opcode opcode_named(std::string_view name) {
#define X(opcode, ...) \
  if (name == #opcode) return Opcode::opcode;
  PIMFAST_BASIC_OPERATIONS(X)
  X(lookup, )
  X(loop, )
  X(sum, )
  X(options, )
  X(least, )
  X(recurrence, )
  X(carried, )
  X(carry, )
  X(until, )
  X(timeline, )
  X(rounds, )
  X(turns, )
  X(end, )
  X(after, )
  X(choose, )
  X(job, )
#undef X
  throw std::invalid_argument("unknown operation " + std::string(name));
}

void verify(const Program& program) {
  verify_sizes(program);
  // The values that may be used, in rising order. Those of a loop leave when it closes.
  std::vector<ValueId> visible;
  for (ValueId value = 0; value < program.first_computed(); ++value) visible.push_back(value);
  const auto is_visible = [&](ValueId value) { return std::ranges::binary_search(visible, value); };

  std::vector<std::size_t> loop_starts;
  std::vector<Opcode> openers;
  std::size_t position = 0, timeline_depth = 0;
  for (const auto& [opcode, operands] : program.instructions) {
    require(opcode <= Opcode::job, "unknown operation", position);
    const bool is_outside =
        opcode == Opcode::options || opcode == Opcode::least || opcode == Opcode::timeline;
    require(timeline_depth ? !is_outside : opcode <= Opcode::timeline,
            "it stands on the wrong side of a timeline's bounds", position);
    const bool is_in_fold = !openers.empty() && openers.back() < Opcode::timeline;
    require(opcode <= Opcode::timeline || !is_in_fold, "a job stands in a sum", position);
    if (opcode >= Opcode::timeline)
      timeline_depth += opens_block(opcode), timeline_depth -= closes_block(opcode);
    for (std::size_t n = 0; n < operand_count(opcode); ++n) {
      require(is_visible(operands[n]), "an operand is not defined here", position);
    }
    if (opcode == Opcode::lookup) {
      require(operands[1] < program.tables.size(), "no such table", position);
    } else if (opcode == Opcode::carried || opcode == Opcode::carry) {
      require(!openers.empty() && openers.back() == Opcode::recurrence, "no recurrence is open",
              position);
      require(is_constant_up_to(program, operands[2], kMaxCarried - 1), "no such carried value",
              position);
    } else if (opens_block(opcode)) {
      require(loop_starts.size() < kMaxLoopDepth, "loops are nested too deeply", position);
      require((opcode != Opcode::options && opcode != Opcode::recurrence) ||
                  is_constant_up_to(program, operands[0], kMaxTableSize),
              "its count is not a small constant", position);
      loop_starts.push_back(visible.size());
      openers.push_back(opcode);
    } else if (closes_block(opcode)) {
      require(!loop_starts.empty(), "no loop is open", position);
      require(opcode == closer_of(openers.back()), "another kind of loop is open", position);
      visible.resize(loop_starts.back());
      loop_starts.pop_back();
      openers.pop_back();
    }
    visible.push_back(program.first_computed() + static_cast<ValueId>(position++));
  }
  require(loop_starts.empty(), "a loop is never closed", position);
  require(!program.outputs.empty() && std::ranges::all_of(program.outputs, is_visible),
          "an output is not defined", position);
}

}  // namespace pimfast::evaluate
