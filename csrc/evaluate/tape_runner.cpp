#include "evaluate/tape_runner.hpp"

#include <algorithm>
#include <numeric>

namespace pimfast::evaluate {
namespace {

constexpr std::size_t kLeastRows = 4096;
constexpr double kLargestSmallInteger = 0x1p52 - 1;
// Where one block has a row outside the tape's ranges, so will the next, most likely.
constexpr std::size_t kBlocksSkippedAfterFault = 16;

std::span<const ValueId> operands_of(const Step& step) {
  return {step.operands.data(), operand_count(step.opcode)};
}

}  // namespace

// The interpreter is better where it can compute a value once for all rows.
bool TapeRunner::suits(const Schedule& schedule, const Kernels& kernels,
                       std::span<const Column> columns, std::size_t n_rows) {
  const auto is_single = [](const Column& c) {
    return c.stride_B == 0 && c.type != ElementType::bits;
  };
  const auto has_real_codes = [](const Column& c) {
    return c.n_categories && c.type <= ElementType::float32;
  };
  return kernels.run_tape && n_rows >= kLeastRows && !schedule.has_loops() &&
         schedule.program.tables.empty() && std::ranges::none_of(columns, is_single) &&
         std::ranges::none_of(columns, has_real_codes);
}

TapeRunner::TapeRunner(const Schedule& schedule, const Kernels& kernels,
                       std::span<const Column> columns)
    : kernels_(kernels), spaces_(columns.size()) {
  for (const Column& column : columns) {
    const auto holds =
        column.type <= ElementType::float32 ? TapeInput::Holds::float64 : TapeInput::Holds::int64;
    const auto greatest = column.n_categories ? column.n_categories - 1
                                              : static_cast<std::int64_t>(kLargestSmallInteger);
    inputs_.push_back({nullptr, holds, nullptr, 0, greatest});
  }
  std::vector<ValueId> outputs = schedule.program.outputs;
  const std::vector<Step> steps = without_input_checks(schedule, outputs);
  lay_out(schedule.program, steps, outputs);
}

// The checks of integer columns become their ranges.
std::vector<Step> TapeRunner::without_input_checks(const Schedule& schedule,
                                                   std::vector<ValueId>& outputs) {
  const Program& program = schedule.program;
  std::vector<ValueId> same_as(schedule.slots.size());
  std::iota(same_as.begin(), same_as.end(), 0);
  std::vector<Step> steps;
  for (Step step : schedule.scopes[0].steps) {
    for (ValueId& operand : step.operands) operand = same_as[operand];
    const auto [passed, value, limit, spare] = step.operands;
    const bool is_check = step.opcode >= Opcode::check_size && step.opcode <= Opcode::check_count;
    const bool is_input = value >= program.first_input() && value < program.first_computed();
    TapeInput* input = is_check && is_input ? &inputs_[value - program.first_input()] : nullptr;
    if (!input || input->holds == TapeInput::Holds::float64 || limit >= program.first_input() ||
        !(program.constants[limit] >= 1)) {
      steps.push_back(step);
      continue;
    }
    const double greatest = std::min(program.constants[limit], kLargestSmallInteger);
    input->greatest = std::min(input->greatest, static_cast<std::int64_t>(greatest));
    if (step.opcode == Opcode::check_count) input->least = 1;
    same_as[step.result] = passed;
  }
  for (ValueId& output : outputs) output = same_as[output];
  return steps;
}

void TapeRunner::lay_out(const Program& program, const std::vector<Step>& steps,
                         const std::vector<ValueId>& outputs) {
  std::vector<std::size_t> n_uses(program.n_values());
  for (const ValueId output : outputs) ++n_uses[output];
  for (const Step& step : steps) {
    for (const ValueId operand : operands_of(step)) ++n_uses[operand];
  }
  std::vector<double*> places(program.n_values()), free_tiles;
  const auto new_tile = [&] {
    if (free_tiles.empty()) return tiles_.emplace_back().lanes + 0;
    double* tile = free_tiles.back();
    free_tiles.pop_back();
    return tile;
  };
  for (ValueId value = 0; value < program.first_input(); ++value) {
    if (n_uses[value])
      std::fill_n(places[value] = new_tile(), kTileLanes, program.constants[value]);
  }
  for (std::size_t n = 0; n < inputs_.size(); ++n) {
    inputs_[n].tile = places[program.first_input() + n] = new_tile();
  }
  const auto position_in = [&](std::size_t step, ValueId value) {
    if (step >= steps.size() || is_slow(steps[step].opcode)) return kNoOperand;
    const auto operands = operands_of(steps[step]);
    const auto found = std::ranges::find(operands, value);
    return found == operands.end() ? kNoOperand
                                   : static_cast<std::size_t>(found - operands.begin());
  };
  for (std::size_t n = 0, in_registers = kNoOperand; n < steps.size(); ++n) {
    const Step& step = steps[n];
    TapeStep& laid = steps_.emplace_back();
    laid.variant = variant_of(step.opcode, in_registers);
    std::ranges::copy(step.weights, laid.weights);
    std::ranges::transform(step.operands, laid.operands, [&](ValueId v) { return places[v]; });
    for (const ValueId operand : operands_of(step)) {
      const bool is_reusable = operand >= program.first_input() && places[operand];
      if (--n_uses[operand] == 0 && is_reusable) free_tiles.push_back(places[operand]);
    }
    in_registers = position_in(n + 1, step.result);
    const bool is_passed_on = in_registers != kNoOperand && n_uses[step.result] == 1;
    laid.out = places[step.result] = is_passed_on && !is_slow(step.opcode) ? nullptr : new_tile();
  }
  for (const ValueId output : outputs) outputs_.push_back(places[output]);
}

std::size_t TapeRunner::run_block(std::span<const Column> columns, std::size_t row,
                                  std::size_t n_lanes, double* out, std::size_t out_stride) {
  n_lanes -= n_lanes % kTileLanes;
  if (n_lanes == 0 || (n_blocks_to_skip_ > 0 && n_blocks_to_skip_-- > 0)) return 0;
  bool fits = true;
  for (std::size_t n = 0; fits && n < columns.size(); ++n)
    fits = read_input(columns[n], n, row, n_lanes);
  const Tape tape{inputs_.data(), steps_.data(), outputs_.data(),
                  inputs_.size(), steps_.size(), outputs_.size()};
  if (fits && kernels_.run_tape(tape, n_lanes, out, out_stride)) return n_lanes;
  n_blocks_to_skip_ = kBlocksSkippedAfterFault;
  return 0;
}

bool TapeRunner::read_input(const Column& column, std::size_t number, std::size_t row,
                            std::size_t n_lanes) {
  TapeInput& input = inputs_[number];
  const bool is_real = input.holds == TapeInput::Holds::float64;
  if (holds_plain(column, ElementType::int64) || holds_plain(column, ElementType::float64)) {
    input.data = address_of(column, row);
    return true;
  }
  prefetch(column, row + n_lanes, row + 2 * n_lanes);
  if (is_real) {
    input.data = read_reals(kernels_, column, row, n_lanes, spaces_[number].reals).data;
    return true;
  }
  const auto range = read_integers(kernels_, column, row, n_lanes, spaces_[number].integers);
  input.data = spaces_[number].integers;
  input.holds = TapeInput::Holds::int32;
  return range && range->least >= input.least && range->greatest <= input.greatest;
}

}  // namespace pimfast::evaluate
