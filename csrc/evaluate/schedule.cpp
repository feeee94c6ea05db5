#include "evaluate/schedule.hpp"

#include <algorithm>
#include <span>
#include <unordered_map>
#include <utility>

#include "evaluate/fusion.hpp"

namespace pimfast::evaluate {
namespace {

// Sorts a program's instructions into scopes, capturing the values that cross into a loop.
class Nester {
 public:
  Nester(const Program& program, std::vector<Scope>& scopes)
      : program_(program), scopes_(scopes), depths_(program.n_values()), open_(1) {
    scopes_.resize(1);
    scopes_[0].iterations = new_value();
    ValueId result = program.first_computed();
    for (const Instruction& instruction : program.instructions) add(instruction, result++);
  }

  std::size_t n_values() const { return depths_.size(); }

 private:
  struct OpenLoop {
    ValueId scope = 0;
    ValueId count = 0;
    std::unordered_map<ValueId, ValueId> captured;
  };

  void add(Instruction instruction, ValueId result) {
    auto& [opcode, operands] = instruction;
    for (std::size_t n = 0; n < operand_count(opcode); ++n) {
      operands[n] = reach(operands[n], open_.size() - 1);
    }
    if (opens_block(opcode)) {
      open_.push_back({static_cast<ValueId>(scopes_.size()), operands[0], {}});
      scopes_.emplace_back().index = result;
      innermost().opener = opcode;
      innermost().iterations = new_value();
    } else if (closes_block(opcode)) {
      innermost().term = operands[0];
      const Step loop{Opcode::loop, result, {open_.back().count, open_.back().scope}};
      open_.pop_back();
      innermost().steps.push_back(loop);
    } else {
      if (opcode == Opcode::carried || opcode == Opcode::carry) {
        const auto number = static_cast<std::size_t>(program_.constants[operands[2]]);
        innermost().n_carried = std::max(innermost().n_carried, number + 1);
      }
      innermost().steps.push_back({opcode, result, operands});
    }
    depths_[result] = open_.size() - 1;
  }

  // Returns the value's number at this depth of loops.
  ValueId reach(ValueId value, std::size_t depth) {
    if (value < program_.first_input() || depths_[value] == depth) return value;
    const auto [entry, is_new] = open_[depth].captured.try_emplace(value);
    if (is_new) {
      entry->second = new_value();
      const ValueId outer = reach(value, depth - 1);
      scopes_[open_[depth].scope].captures.push_back({outer, entry->second});
    }
    return entry->second;
  }

  ValueId new_value() {
    depths_.push_back(0);
    return static_cast<ValueId>(depths_.size() - 1);
  }

  Scope& innermost() { return scopes_[open_.back().scope]; }

  const Program& program_;
  std::vector<Scope>& scopes_;
  std::vector<std::size_t> depths_;
  std::vector<OpenLoop> open_;
};

std::vector<ValueId> values_read(const Step& step, const std::vector<Scope>& scopes) {
  std::vector<ValueId> read(step.operands.begin(),
                            step.operands.begin() + operand_count(step.opcode));
  if (step.opcode == Opcode::loop) {
    for (const Capture& capture : scopes[step.operands[1]].captures) read.push_back(capture.outer);
  }
  return read;
}

// How often each value is read. Outputs and the terms of loops count as read once more.
std::vector<std::uint32_t> count_uses(const Schedule& schedule) {
  std::vector<std::uint32_t> uses(schedule.slots.size());
  for (ValueId output : schedule.program.outputs) ++uses[output];
  for (const Scope& loop : std::span(schedule.scopes).subspan(1)) ++uses[loop.term];
  for (const Scope& scope : schedule.scopes) {
    for (const Step& step : scope.steps) {
      for (ValueId value : values_read(step, schedule.scopes)) ++uses[value];
    }
  }
  return uses;
}

void drop_unused_steps(Schedule& schedule) {
  std::vector<std::uint32_t> uses = count_uses(schedule);
  for (Scope& scope : schedule.scopes) {
    for (auto step = scope.steps.rbegin(); step != scope.steps.rend(); ++step) {
      if (uses[step->result] != 0) continue;
      for (ValueId value : values_read(*step, schedule.scopes)) --uses[value];
    }
    std::erase_if(scope.steps, [&](const Step& step) { return uses[step.result] == 0; });
  }
}

// The interpreter reads all four operands of arithmetic, so spare ones repeat the first.
void fill_spare_operands(Scope& scope) {
  for (auto& [opcode, result, operands, weights] : scope.steps) {
    if (opcode >= Opcode::lookup) continue;
    std::fill(operands.begin() + operand_count(opcode), operands.end(), operands[0]);
  }
}

// Scopes never share slots, because a loop runs in the middle of the scope around it.
void assign_slots(Schedule& schedule) {
  std::vector<std::uint32_t> uses = count_uses(schedule);
  for (const Scope& scope : schedule.scopes) {
    std::vector<std::uint32_t> free_slots;
    const auto place = [&](ValueId value) {
      if (free_slots.empty()) free_slots.push_back(static_cast<std::uint32_t>(schedule.n_slots++));
      schedule.slots[value] = free_slots.back();
      free_slots.pop_back();
    };
    const auto release_operands = [&](const Step& step) {
      // The first operand goes last, so the result takes its slot: a check that holds is then free.
      std::vector<ValueId> read = values_read(step, schedule.scopes);
      std::ranges::reverse(read);
      for (ValueId value : read) {
        const bool is_constant = value < schedule.program.first_input();
        if (--uses[value] == 0 && !is_constant) free_slots.push_back(schedule.slots[value]);
      }
    };

    place(scope.iterations);
    if (&scope == &schedule.scopes.front()) {
      const Program& program = schedule.program;
      for (ValueId v = program.first_input(); v < program.first_computed(); ++v) place(v);
    } else {
      place(scope.index);
      for (const Capture& capture : scope.captures) place(capture.inner);
    }
    for (const Step& step : scope.steps) {
      // Arithmetic may overwrite an operand lane by lane. A loop still reads its own as it writes.
      if (step.opcode != Opcode::loop) release_operands(step);
      place(step.result);
      if (step.opcode == Opcode::loop) release_operands(step);
    }
  }
}

}  // namespace

Schedule::Schedule(Program source) : program(std::move(source)) {
  verify(program);
  slots.resize(Nester(program, scopes).n_values());
  const std::vector<std::uint32_t> uses = count_uses(*this);
  for (Scope& scope : scopes) {
    fuse(scope.steps, program.constants, uses);
    fill_spare_operands(scope);
  }
  drop_unused_steps(*this);
  assign_slots(*this);
}

bool Schedule::has_uneven_rows() const {
  return std::ranges::any_of(std::span(scopes).subspan(1),
                             [](const Scope& scope) { return scope.opener != Opcode::options; });
}

}  // namespace pimfast::evaluate
