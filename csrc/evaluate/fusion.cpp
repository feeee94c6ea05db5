#include "evaluate/fusion.hpp"

#include <unordered_map>

namespace pimfast::evaluate {
namespace {

// `inner` feeds operand `position` of `outer`. The fused operation takes the operands of
// `inner`, then the other operands of `outer`.
struct Pair {
  Opcode outer;
  std::size_t position;
  Opcode inner;
  Opcode fused;
  bool cheap_to_repeat;
};

constexpr Pair kPairs[] = {
    {Opcode::add, 1, Opcode::multiply, Opcode::multiply_add, true},
    {Opcode::add, 0, Opcode::multiply, Opcode::multiply_add, true},
    {Opcode::linear1, 0, Opcode::linear1, Opcode::linear2, false},
    {Opcode::linear1, 0, Opcode::linear2, Opcode::linear3, false},
    {Opcode::linear1, 1, Opcode::multiply, Opcode::add_product, false},
    {Opcode::subtract, 0, Opcode::multiply, Opcode::multiply_subtract, false},
    {Opcode::max, 0, Opcode::subtract, Opcode::subtract_max, false},
    {Opcode::max, 0, Opcode::multiply_subtract, Opcode::multiply_subtract_max, false},
    {Opcode::floor, 0, Opcode::multiply, Opcode::multiply_floor, true},
    {Opcode::ceil, 0, Opcode::multiply, Opcode::multiply_ceil, true},
    {Opcode::floor, 0, Opcode::divide, Opcode::divide_floor, false},
    {Opcode::ceil, 0, Opcode::divide, Opcode::divide_ceil, false},
    {Opcode::select, 0, Opcode::less, Opcode::less_select, true},
    {Opcode::select, 0, Opcode::at_most, Opcode::at_most_select, true},
    {Opcode::select, 0, Opcode::equal, Opcode::equal_select, true},
};

class Fuser {
 public:
  Fuser(std::span<const double> constants, std::span<const std::uint32_t> uses)
      : constants_(constants), uses_(uses) {}

  void visit(Step& step) {
    for (const Pair& pair : kPairs) {
      if (step.opcode == pair.outer) merge_pair(step, pair);
      if (step.opcode == Opcode::multiply_add) take_weight(step);
    }
    for (std::size_t position : {0, 1}) {
      if (step.opcode == Opcode::add) merge_conditional_term(step, position);
    }
    producers_[step.result] = &step;
  }

 private:
  const Step* producer(ValueId value, Opcode opcode, bool may_be_shared) const {
    const auto found = producers_.find(value);
    if (found == producers_.end() || found->second->opcode != opcode) return nullptr;
    return may_be_shared || uses_[value] == 1 ? found->second : nullptr;
  }

  void merge_pair(Step& outer, const Pair& pair) const {
    const Step* inner = producer(outer.operands[pair.position], pair.inner, pair.cheap_to_repeat);
    if (inner == nullptr) return;
    Step fused{pair.fused, outer.result, inner->operands, inner->weights};
    std::size_t n_operands = operand_count(inner->opcode);
    if (outer.opcode == Opcode::linear1) {
      fused.weights[pair.position == 0 ? n_operands - 1 : 0] = outer.weights[0];
    }
    for (std::size_t n = 0; n < operand_count(outer.opcode); ++n) {
      if (n != pair.position) fused.operands[n_operands++] = outer.operands[n];
    }
    outer = fused;
  }

  void take_weight(Step& step) const {
    const auto [weight, factor, rest, spare] = step.operands;
    if (weight < constants_.size()) {
      step = {Opcode::linear1, step.result, {rest, factor, rest, rest}, {constants_[weight]}};
    }
  }

  // Guarded calls add a choice between their cost and nothing.
  void merge_conditional_term(Step& sum, std::size_t position) const {
    const Step* choice = producer(sum.operands[position], Opcode::equal_select, false);
    if (choice == nullptr) return;
    const auto [left, right, if_equal, if_unequal] = choice->operands;
    const ValueId rest = sum.operands[1 - position];
    if (is_zero(if_unequal)) {
      sum = {Opcode::add_if_equal, sum.result, {left, right, if_equal, rest}};
    } else if (is_zero(if_equal)) {
      sum = {Opcode::add_if_unequal, sum.result, {left, right, if_unequal, rest}};
    }
  }

  bool is_zero(ValueId value) const { return value < constants_.size() && constants_[value] == 0; }

  std::span<const double> constants_;
  std::span<const std::uint32_t> uses_;
  std::unordered_map<ValueId, const Step*> producers_;
};

}  // namespace

void fuse(std::span<Step> steps, std::span<const double> constants,
          std::span<const std::uint32_t> uses) {
  Fuser fuser(constants, uses);
  for (Step& step : steps) fuser.visit(step);
}

}  // namespace pimfast::evaluate
