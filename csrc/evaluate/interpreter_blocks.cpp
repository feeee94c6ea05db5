// The part of the interpreter that runs loops, options, recurrences and timelines.
#include <algorithm>
#include <cmath>

#include "evaluate/interpreter.hpp"

namespace pimfast::evaluate {
namespace {

constexpr std::size_t kBlocksPerCheckpoint = 1024;
// With fewer rows than this, the options fill the lanes instead.
constexpr std::size_t kLeastRowsAsLanes = 48;
constexpr double kInfinity = __builtin_inf();

}  // namespace

void Interpreter::run_block(const Scope& outer, const Step& step, std::size_t n_lanes) {
  const Scope& block = schedule_.scopes[step.operands[1]];
  if (block.opener == Opcode::timeline) return run_timeline(step, n_lanes);
  if (block.opener == Opcode::recurrence) return run_recurrence(outer, step, n_lanes);
  const bool has_many_rows = n_lanes >= kLeastRowsAsLanes && !are_uniform(block.captures);
  if (block.opener == Opcode::options && has_many_rows) return run_options(outer, step, n_lanes);
  run_loop(outer, step, n_lanes);
}

bool Interpreter::are_uniform(const std::vector<Capture>& captures) const {
  return std::ranges::all_of(captures, [&](const Capture& c) { return values_[c.outer].uniform; });
}

void Interpreter::run_timeline(const Step& step, std::size_t n_lanes) {
  if (!timelines_) timelines_ = std::make_unique<TimelineRunner>(schedule_, checkpoint_);
  const Scope& timeline = schedule_.scopes[step.operands[1]];
  const Lanes n_queues = values_[step.operands[0]];
  const bool uniform = n_queues.uniform && are_uniform(timeline.captures);
  double* times = space(step.result);
  for (std::size_t lane = 0; lane < (uniform ? 1 : n_lanes); ++lane) {
    for (const Capture& capture : timeline.captures) {
      timelines_->value(capture.inner) = values_[capture.outer][lane];
    }
    times[lane] = timelines_->run(timeline, n_queues[lane], recording_);
  }
  values_[step.result] = {times, uniform};
}

double* Interpreter::kept_space(const Scope& loop, std::size_t number) {
  std::vector<Block>& blocks = kept_[static_cast<std::size_t>(&loop - schedule_.scopes.data())];
  blocks.resize(2 * loop.n_carried);
  return blocks[number].lanes;
}

void Interpreter::count_block() {
  if (++loop_blocks_run_ % kBlocksPerCheckpoint == 0 && checkpoint_) checkpoint_();
}

void Interpreter::enter_with_same_lanes(const Scope& outer, const Scope& loop) {
  values_[loop.iterations] = values_[outer.iterations];
  for (const Capture& capture : loop.captures) values_[capture.inner] = values_[capture.outer];
}

// One option at a time for all rows, so what depends on the option alone is computed once.
void Interpreter::run_options(const Scope& outer, const Step& step, std::size_t n_lanes) {
  const Scope& loop = schedule_.scopes[step.operands[1]];
  double *best = space(step.result), *least = kept_space(loop, 0);
  kernels_.fill(0, best, n_lanes);
  kernels_.fill(kInfinity, least, n_lanes);
  enter_with_same_lanes(outer, loop);
  const double count = values_[step.operands[0]][0];
  for (double index = 0; index < count; ++index) {
    count_block();
    values_[loop.index] = {&index, true};
    run_steps(loop, 0, loop.steps.size(), n_lanes);
    const Lanes terms = values_[loop.term];
    kernels_.keep_least(terms.data, terms.uniform, index, least, best, n_lanes);
  }
  values_[step.result] = {best, false};
}

// Even iterations write the first half of the kept blocks and read the second, and odd ones the
// other way round.
void Interpreter::run_recurrence(const Scope& outer, const Step& step, std::size_t n_lanes) {
  const Scope& loop = schedule_.scopes[step.operands[1]];
  const bool uniform = values_[outer.iterations].uniform && are_uniform(loop.captures);
  const std::size_t n_used = uniform ? 1 : n_lanes;
  enter_with_same_lanes(outer, loop);
  const double count = values_[step.operands[0]][0];
  Lanes result{&kNaN, true};
  for (double index = 0; index < count; ++index) {
    count_block();
    values_[loop.index] = {&index, true};
    run_steps(loop, 0, loop.steps.size(), n_used);
    result = {kept_space(loop, static_cast<std::size_t>(index) % 2 * loop.n_carried), uniform};
    const Lanes has_ended = values_[loop.term];
    if (kernels_.all_within(has_ended.data, has_ended.uniform ? 1 : n_used, 1, 1)) break;
  }
  copy(result, space(step.result), n_used);
  values_[step.result] = {space(step.result), uniform};
}

void Interpreter::run_carrying(const Scope& recurrence, const Step& step, std::size_t n_lanes) {
  const auto [first, value, number, spare] = step.operands;
  const auto index = static_cast<std::size_t>(values_[recurrence.index][0]);
  const auto kept_by = [&](std::size_t iteration) {
    const auto offset = static_cast<std::size_t>(values_[step.operands[2]][0]);
    return kept_space(recurrence, iteration % 2 * recurrence.n_carried + offset);
  };
  if (step.opcode == Opcode::carried && index > 0) {
    values_[step.result] = {kept_by(index - 1), false};
    return;
  }
  if (step.opcode == Opcode::carry) copy(values_[value], kept_by(index), n_lanes);
  const Lanes result = values_[step.opcode == Opcode::carry ? first : value];
  copy(result, space(step.result), result.uniform ? 1 : n_lanes);
  values_[step.result] = {space(step.result), result.uniform};
}

// Packs the iterations of all lanes into full blocks, so short and long loops both use every lane.
void Interpreter::run_loop(const Scope& outer, const Step& step, std::size_t n_lanes) {
  const Scope& loop = schedule_.scopes[step.operands[1]];
  std::vector<Segment>& segments = segments_[step.operands[1]];
  const Lanes counts = values_[step.operands[0]], enclosing = values_[outer.iterations];
  const bool uniform = counts.uniform && enclosing.uniform && are_uniform(loop.captures);
  double* sums = space(step.result);
  double* least = loop.opener == Opcode::options ? kept_space(loop, 0) : nullptr;
  std::size_t room = kBlockLanes;
  for (std::size_t lane = 0; lane < (uniform ? 1 : n_lanes); ++lane) {
    const double count = std::ceil(std::max(counts[lane], 0.0));
    const double iterations = (least ? 1 : count) * enclosing[lane];
    sums[lane] = iterations <= kMaxIterations ? 0 : kNaN;
    if (least) least[lane] = kInfinity;
    for (std::size_t index = 0; !std::isnan(sums[lane]) && static_cast<double>(index) < count;) {
      const std::size_t length = std::min(room, static_cast<std::size_t>(count) - index);
      segments.push_back({lane, index, length, iterations});
      index += length;
      if ((room -= length) == 0) {
        run_segments(loop, segments, sums);
        room = kBlockLanes;
      }
    }
  }
  if (!segments.empty()) run_segments(loop, segments, sums);
  values_[step.result] = {sums, uniform};
}

template <typename ValueOf>
void Interpreter::spread(ValueId value, const std::vector<Segment>& segments, bool uniform,
                         ValueOf value_of) {
  double* out = space(value);
  values_[value] = {out, uniform || segments.size() == 1};
  if (values_[value].uniform) {
    *out = value_of(segments[0]);
    return;
  }
  for (const Segment& segment : segments) {
    kernels_.fill(value_of(segment), out, segment.length);
    out += segment.length;
  }
}

void Interpreter::run_segments(const Scope& loop, std::vector<Segment>& segments, double* results) {
  count_block();
  double* indices = space(loop.index);
  std::size_t n_lanes = 0;
  for (const Segment& segment : segments) {
    kernels_.ramp(static_cast<double>(segment.first_index), indices + n_lanes, segment.length);
    n_lanes += segment.length;
  }
  values_[loop.index] = {indices, false};
  spread(loop.iterations, segments, false, [](const Segment& s) { return s.iterations; });
  for (const Capture& capture : loop.captures) {
    const Lanes outer = values_[capture.outer];
    spread(capture.inner, segments, outer.uniform, [&](const Segment& s) { return outer[s.lane]; });
  }

  run_steps(loop, 0, loop.steps.size(), n_lanes);

  // Adding in index order makes a sum independent of how its iterations were packed.
  const Lanes terms = values_[loop.term];
  std::size_t lane = 0;
  for (const Segment& segment : segments) {
    double result = results[segment.lane];
    if (loop.opener == Opcode::options) {
      double& least = kept_space(loop, 0)[segment.lane];
      for (std::size_t k = 0; k < segment.length; ++k) {
        if (!(terms[lane + k] < least)) continue;
        least = terms[lane + k];
        result = static_cast<double>(segment.first_index + k);
      }
    } else {
      for (std::size_t k = 0; k < segment.length; ++k) result += terms[lane + k];
    }
    results[segment.lane] = result;
    lane += segment.length;
  }
  segments.clear();
}

}  // namespace pimfast::evaluate
