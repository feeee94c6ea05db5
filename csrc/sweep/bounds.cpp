#include "sweep/bounds.hpp"

#include <algorithm>
#include <cmath>
#include <new>
#include <utility>

namespace pimfast::sweep {
namespace {

using evaluate::Opcode;

// A sum is bounded in so many pieces of its index range. Inner loops get fewer.
constexpr double kOuterPieces = 32, kInnerPieces = 2;
// The closed form of alike rounds is exact to far less than this.
constexpr double kTimelineMargin = 1e-6;
// A recurrence that may need more steps than this is not bounded.
constexpr double kMostSteps = 64;
constexpr std::size_t kTurnsPerCheckpoint = 4096;

double whole_count(double count) { return std::ceil(std::max(count, 0.0)); }

}  // namespace

Bounds::Bounds(const evaluate::Program& program, std::function<void()> checkpoint)
    : program_(program),
      checkpoint_(std::move(checkpoint)),
      values_(program.n_values(), kAnything),
      other_ends_(program.instructions.size()) {
  std::ranges::transform(program.constants, values_.begin(), point);
  std::vector<std::size_t> open;
  for (std::size_t position = 0; position < other_ends_.size(); ++position) {
    const Opcode opcode = program.instructions[position].opcode;
    if (opens_block(opcode)) open.push_back(position);
    if (!closes_block(opcode)) continue;
    other_ends_[other_ends_[position] = open.back()] = position;
    open.pop_back();
  }
}

void Bounds::run_range(std::size_t first, std::size_t end, double iterations) {
  for (std::size_t at = first; at < end; ++at) {
    const evaluate::Instruction& instruction = program_.instructions[at];
    const Opcode opcode = instruction.opcode;
    const auto& [a, b, c, d] = instruction.operands;
    if (opcode < Opcode::lookup) [[likely]] {
      // Built in place: copying what was just written in parts would stall the CPU.
      new (&result_of(at)) Interval(bound(opcode, values_[a], values_[b], values_[c]));
    } else if (opcode == Opcode::lookup) {
      result_of(at) = run_lookup(instruction);
    } else if (opcode == Opcode::after) {
      result_of(at) = values_[b];
    } else if (opcode == Opcode::carried) {
      const auto number = static_cast<std::size_t>(values_[c].low);
      result_of(at) = before_.empty() ? values_[b] : before_[number];
    } else if (opcode == Opcode::carry) {
      left_[static_cast<std::size_t>(values_[c].low)] = values_[b];
      result_of(at) = values_[a];
    } else if (opcode == Opcode::choose) {
      // A job whose place is not known is left out, which can only make the time shorter.
      const bool is_known =
          values_[b].is_point() && values_[d].is_point() && !values_[c].may_be_nan;
      pimfast_choose(&clocks_, values_[b].low, is_known ? values_[c].low : 0, values_[d].low);
    } else if (opcode == Opcode::job) {
      const auto least = [](const Interval& time) { return std::clamp(time.low, 0.0, 1e100); };
      pimfast_job(&clocks_, least(values_[b]), least(values_[c]), least(values_[d]));
    } else {
      const std::size_t opener = std::exchange(at, other_ends_[at]);
      if (opcode == Opcode::loop) result_of(at) = run_sum(opener, iterations);
      if (opcode == Opcode::recurrence) result_of(at) = run_recurrence(opener, iterations);
      if (opcode == Opcode::timeline) result_of(at) = run_timeline(opener, iterations);
      if (opcode == Opcode::rounds || opcode == Opcode::turns) run_jobs_in_loop(opener, iterations);
    }
  }
}

Interval Bounds::run_lookup(const evaluate::Instruction& lookup) const {
  const Interval& positions = values_[lookup.operands[0]];
  const std::vector<double>& table = program_.tables[lookup.operands[1]];
  const auto last = static_cast<double>(table.size() - 1);
  Interval found =
      positions.may_be_nan ? point(table[0]) : Interval{kInfinity, -kInfinity, false, true};
  for (auto at = static_cast<std::size_t>(std::clamp(positions.low, 0.0, last));
       !positions.is_empty() && static_cast<double>(at) <= std::clamp(positions.high, 0.0, last);
       ++at) {
    found = hull(found, point(table[at]));
  }
  return found;
}

Interval Bounds::run_sum(std::size_t opener, double iterations) {
  const Interval count = operand(opener, 0);
  const double fewest = whole_count(count.low), most = whole_count(count.high);
  if (count.is_empty() || fewest > evaluate::kMaxIterations) return kOnlyNaN;
  Interval sum{0, 0, count.may_be_nan || most * iterations > evaluate::kMaxIterations};
  double size = 0;
  const auto add = [&](double first, double end, bool is_certain) {
    result_of(opener) = {first, end - 1, false, true};
    run_range(opener + 1, other_ends_[opener], most * iterations);
    const Interval term = operand(other_ends_[opener], 0);
    const Interval times{is_certain ? end - first : 0, end - first};
    const Interval part = bound(Opcode::multiply, times, term, term);
    sum = bound(Opcode::add, sum, is_certain ? part : hull(part, point(0)), part);
    if (!part.is_empty()) size += std::max(-part.low, part.high);
  };
  const double length = std::ceil(fewest / (iterations == 1 ? kOuterPieces : kInnerPieces));
  for (double first = 0; first < fewest; first += length) {
    add(first, std::min(first + length, fewest), true);
  }
  const double end = std::min(most, evaluate::kMaxIterations);
  if (end > fewest) add(fewest, end, false);
  // Terms that were added one by one have the interpreter's own rounding.
  if (sum.is_empty() || (length <= 1 && end <= fewest + 1)) return sum;
  const double rounding = 2 * (end + 2) * std::numeric_limits<double>::epsilon() * size;
  if (!std::isfinite(rounding)) return kAnything;
  return {sum.low - rounding, sum.high + rounding, sum.may_be_nan};
}

// Once a row has ended, further steps leave its result as it is. So all rows take the same steps.
Interval Bounds::run_recurrence(std::size_t opener, double iterations) {
  auto outer_before = std::exchange(before_, {});
  auto outer_left = std::exchange(left_, std::vector(evaluate::kMaxCarried, kAnything));
  Interval found = kAnything;
  for (double index = 0; index < std::min(operand(opener, 0).low, kMostSteps); ++index) {
    result_of(opener) = point(index);
    run_range(opener + 1, other_ends_[opener], iterations);
    if (!operand(other_ends_[opener], 0).may_be_false()) {
      found = left_[0];
      break;
    }
    before_ = left_;
  }
  before_ = std::move(outer_before), left_ = std::move(outer_left);
  return found;
}

// Clocks only take maxima and sums. So the fewest and shortest jobs end soonest.
Interval Bounds::run_timeline(std::size_t opener, double iterations) {
  if (!operand(opener, 0).is_point()) return kAnything;
  const int n_queues = pimfast_within(operand(opener, 0).low, 1, evaluate::kMaxQueues);
  clock_space_.resize(static_cast<std::size_t>(n_queues) * PIMFAST_CLOCKS_PER_QUEUE);
  pimfast_start(&clocks_, clock_space_.data(), n_queues);
  run_range(opener + 1, other_ends_[opener], iterations);
  const double least = pimfast_elapsed(&clocks_) * (1 - kTimelineMargin);
  return {least > 0 ? least : 0, kInfinity, true};
}

void Bounds::run_jobs_in_loop(std::size_t opener, double iterations) {
  const double count = whole_count(operand(opener, 0).low);
  const auto run_body = [&] {
    if (++n_turns_ % kTurnsPerCheckpoint == 0) checkpoint_();
    run_range(opener + 1, other_ends_[opener], iterations * count);
  };
  if (program_.instructions[opener].opcode == Opcode::rounds) {
    std::vector<double> space(2 * clock_space_.size());
    pimfast_rounds rounds;
    pimfast_begin_rounds(&rounds, &clocks_, space.data(), count);
    while (pimfast_next_round(&rounds, &clocks_)) run_body();
    return;
  }
  for (double index = 0; index < count && count <= evaluate::kMaxIterations; ++index) {
    result_of(opener) = point(index);
    run_body();
  }
}

}  // namespace pimfast::sweep
