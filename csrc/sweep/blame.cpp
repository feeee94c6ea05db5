#include "sweep/blame.hpp"

#include <algorithm>
#include <cmath>

namespace pimfast::sweep {
namespace {

using evaluate::Opcode;
using evaluate::ValueId;

constexpr double kUnused = -1, kWidest = 1e300;

double width(const Interval& value) {
  return value.high > value.low ? std::min(value.high - value.low, kWidest) : 0;
}

double relative_width(const Interval& value) {
  const double size = std::min(std::max(-value.low, value.high), kWidest);
  return width(value) > 0 ? width(value) / size : 0;
}

}  // namespace

Blame::Blame(const evaluate::Program& program, const Bounds& bounds)
    : program_(program), bounds_(bounds), values_(bounds.values()), shares_(program.n_values()) {}

std::span<const double> Blame::of_inputs() {
  std::ranges::fill(shares_, kUnused);
  for (const ValueId output : program_.outputs) add(output, relative_width(values_[output]));
  for (std::size_t position = program_.instructions.size(); position-- > 0;) {
    const double share = shares_[program_.first_computed() + position];
    if (closes_block(program_.instructions[position].opcode)) {
      if (share >= 0) pass_into_block(position, share);
      position = bounds_.other_end(position);
    } else if (share >= 0) {
      pass_on(position, share);
    }
  }
  return std::span(shares_).subspan(program_.first_input(), program_.n_inputs);
}

void Blame::pass_on(std::size_t position, double share) {
  const evaluate::Instruction& instruction = program_.instructions[position];
  const Opcode opcode = instruction.opcode;
  const std::span operands(instruction.operands.data(), operand_count(opcode));
  const Interval& result = values_[program_.first_computed() + position];
  if (opcode == Opcode::select) return pass_through_choice(instruction, result, share);
  if (opcode >= Opcode::check_size && opcode <= Opcode::check_count) {
    add(operands[0], share);
    const Interval &value = values_[operands[1]], &limit = values_[operands[2]];
    if (!bound(opcode, point(0), value, limit).is_point()) {
      add(operands[1], value.high > limit.low || value.low < 1 ? relative_width(value) : 0);
    }
    return;
  }
  if (opcode == Opcode::multiply || opcode == Opcode::divide || opcode == Opcode::power) {
    return divide(share, operands, relative_width);
  }
  const Interval &first = values_[operands.front()], &last = values_[operands.back()];
  if (opcode >= Opcode::less && opcode <= Opcode::unequal) {
    // A test for NaN is settled by the checks behind it, which have their own shares.
    share *= &first == &last ? 0 : std::max(relative_width(first), relative_width(last));
  } else if (opcode == Opcode::min || opcode == Opcode::max) {
    const bool is_apart = first.high <= last.low || last.high <= first.low;
    if (is_apart && !first.may_be_nan && !last.may_be_nan) {
      return add(operands[(first.high <= last.low) != (opcode == Opcode::min)], share);
    }
  }
  divide(share, operands, width);
}

void Blame::pass_through_choice(const evaluate::Instruction& choice, const Interval& result,
                                double share) {
  const auto [condition, then, otherwise, spare] = choice.operands;
  if (!values_[condition].may_be_true()) return add(otherwise, share);
  if (!values_[condition].may_be_false()) return add(then, share);
  const double widest = std::max(width(values_[then]), width(values_[otherwise]));
  const double jump = width(result) > 0 ? 1 - widest / width(result) : 0;
  // A constraint leaves the bounds as they are, and yet must be settled.
  const bool is_constraint = values_[then].is_empty() || values_[otherwise].is_empty();
  add(condition, is_constraint ? 1 : share * std::max(jump, 0.5));
  divide(share * (1 - jump), std::span(choice.operands).subspan(1, 2), width);
}

void Blame::pass_into_block(std::size_t closer, double share) {
  const std::size_t opener = bounds_.other_end(closer);
  read_.clear();
  for (std::size_t position = opener; position <= closer; ++position) {
    const auto& [opcode, operands] = program_.instructions[position];
    for (const ValueId value : std::span(operands.data(), operand_count(opcode))) {
      if (value < program_.first_computed() + opener) read_.push_back(value);
    }
  }
  divide(share, read_, relative_width);
}

template <typename Weight>
void Blame::divide(double share, std::span<const ValueId> values, Weight weight_of) {
  double total = 0;
  for (const ValueId value : values) total += weight_of(values_[value]);
  for (const ValueId value : values) {
    add(value, total > 0 ? share * (weight_of(values_[value]) / total) : 0);
  }
}

void Blame::add(ValueId value, double share) {
  if (!values_[value].is_point()) shares_[value] = std::max(shares_[value], 0.0) + share;
}

}  // namespace pimfast::sweep
