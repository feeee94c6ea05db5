#include "evaluate/interpreter.hpp"

#include <algorithm>
#include <new>
#include <utility>

#include "evaluate/dispatch.hpp"

namespace pimfast::evaluate {
namespace {

constexpr double kOne = 1;
constexpr std::size_t kStackValues = 2048;

double evaluate_in_lanes(const Schedule& schedule, const double* inputs, double* outputs) {
  Interpreter interpreter(schedule, *supported_kernels().front());
  for (std::size_t input = 0; input < schedule.program.n_inputs; ++input) {
    interpreter.set_input(input, {inputs + input, true});
  }
  interpreter.run(1);
  for (std::size_t n = 0; outputs && n < schedule.program.outputs.size(); ++n) {
    outputs[n] = interpreter.output(n)[0];
  }
  return interpreter.output(0)[0];
}

}  // namespace

Interpreter::Interpreter(const Schedule& schedule, const Kernels& kernels,
                         std::function<void()> checkpoint)
    : schedule_(schedule),
      kernels_(kernels),
      checkpoint_(std::move(checkpoint)),
      blocks_(new Block[schedule.n_slots]),
      values_(schedule.slots.size(), Lanes{&kOne, true}),
      segments_(schedule.scopes.size()),
      kept_(schedule.scopes.size()) {
  spaces_.reserve(schedule.slots.size());
  for (const std::uint32_t slot : schedule.slots) spaces_.push_back(blocks_[slot].lanes);
  for (ValueId constant = 0; constant < schedule.program.first_input(); ++constant) {
    values_[constant] = {&schedule.program.constants[constant], true};
  }
}

inline void Interpreter::run_arithmetic(const Step& step, std::size_t n_lanes) {
  const auto [a, b, c, d] = step.operands;
  const unsigned uniform_mask =
      values_[a].uniform + 2 * values_[b].uniform + 4 * values_[c].uniform + 8 * values_[d].uniform;
  const bool uniform = uniform_mask == (1 << kMaxOperands) - 1;
  double* out = space(step.result);
  kernels_.arithmetic[static_cast<std::size_t>(step.opcode)][uniform_mask](
      values_[a].data, values_[b].data, values_[c].data, values_[d].data, out,
      uniform ? 1 : n_lanes, step.weights.data());
  values_[step.result] = {out, uniform};
}

// True for a check that all lanes pass, and whose result is in its slot already. Finding that out
// stores nothing, and serves later checks of the same value too.
inline bool Interpreter::is_idle_check(const Step& step, std::size_t n_lanes) {
  if (step.opcode < Opcode::check_size || step.opcode > Opcode::check_count) return false;
  const Lanes &passed = values_[step.operands[0]], &limit = values_[step.operands[2]];
  Lanes& checked = values_[step.operands[1]];
  if (!limit.uniform || passed.data != space(step.result)) return false;
  if (step.opcode != Opcode::check_size && !checked.whole) return false;
  const double least = step.opcode == Opcode::check_count ? 1 : 0;
  if (least == 0 && checked.at_most <= limit[0]) return true;
  if (!kernels_.all_within(checked.data, checked.uniform ? 1 : n_lanes, least, limit[0])) {
    return false;
  }
  checked.at_most = limit[0];
  return true;
}

void Interpreter::run_steps(const Scope& scope, std::size_t first, std::size_t last,
                            std::size_t n_lanes) {
  for (std::size_t position = first; position < last; ++position) {
    const Step& step = scope.steps[position];
    if (step.opcode == Opcode::loop) [[unlikely]] {
      run_block(scope, step, n_lanes);
    } else if (step.opcode == Opcode::lookup) [[unlikely]] {
      run_lookup(step, n_lanes);
    } else if (step.opcode > Opcode::lookup) [[unlikely]] {
      run_carrying(scope, step, n_lanes);
    } else if (is_idle_check(step, n_lanes)) {
      values_[step.result] = values_[step.operands[0]];
    } else {
      run_arithmetic(step, n_lanes);
    }
  }
}

void Interpreter::run_lookup(const Step& step, std::size_t n_lanes) {
  const Lanes positions = values_[step.operands[0]];
  const std::vector<double>& table = schedule_.program.tables[step.operands[1]];
  double* out = space(step.result);
  kernels_.lookup(table.data(), table.size(), positions.data, out, positions.uniform ? 1 : n_lanes);
  values_[step.result] = {out, positions.uniform};
}

void Interpreter::copy(Lanes source, double* out, std::size_t n_lanes) const {
  if (source.uniform) {
    kernels_.fill(source[0], out, n_lanes);
  } else if (out != source.data) {
    std::copy_n(source.data, n_lanes, out);
  }
}

double evaluate_one(const Schedule& schedule, const double* inputs, double* outputs) noexcept {
  const Program& program = schedule.program;
  if (schedule.has_loops() || program.n_values() > kStackValues) {
    try {
      return evaluate_in_lanes(schedule, inputs, outputs);
    } catch (const std::bad_alloc&) {
      if (outputs) std::fill_n(outputs, program.outputs.size(), kNaN);
      return kNaN;
    }
  }
  double values[kStackValues];
  std::copy_n(inputs, program.n_inputs, std::ranges::copy(program.constants, values).out);
  for (const auto& [opcode, result, operands, weights] : schedule.scopes[0].steps) {
    const auto [a, b, c, d] = operands;
    if (opcode == Opcode::lookup) {
      values[result] = table_entry(program.tables[b].data(), program.tables[b].size(), values[a]);
    } else {
      values[result] = compute(opcode, values[a], values[b], values[c], values[d], weights.data());
    }
  }
  for (std::size_t n = 0; outputs && n < program.outputs.size(); ++n) {
    outputs[n] = values[program.outputs[n]];
  }
  return values[program.outputs[0]];
}

}  // namespace pimfast::evaluate
