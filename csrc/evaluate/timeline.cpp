#include "evaluate/timeline.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace pimfast::evaluate {
namespace {

constexpr std::size_t kIterationsPerCheckpoint = 1 << 16;

}  // namespace

TimelineRunner::TimelineRunner(const Schedule& schedule, std::function<void()> checkpoint)
    : schedule_(schedule),
      checkpoint_(std::move(checkpoint)),
      values_(schedule.slots.size()),
      round_spaces_(kMaxLoopDepth),
      carried_(kMaxLoopDepth + 1) {
  std::ranges::copy(schedule.program.constants, values_.begin());
}

double TimelineRunner::run(const Scope& timeline, double n_queues, Recording* recording) {
  const int count = pimfast_within(n_queues, 1, kMaxQueues);
  clock_space_.resize(static_cast<std::size_t>(count) * PIMFAST_CLOCKS_PER_QUEUE);
  pimfast_start(&clocks_, clock_space_.data(), count);
  recording_ = recording;
  run_steps(timeline, 1, 0);
  return pimfast_elapsed(&clocks_);
}

void TimelineRunner::run_steps(const Scope& scope, double iterations, std::size_t depth) {
  if (++n_iterations_ % kIterationsPerCheckpoint == 0 && checkpoint_) checkpoint_();
  for (const auto& [opcode, result, operands, weights] : scope.steps) {
    const auto [a, b, c, d] = operands;
    switch (opcode) {
      case Opcode::loop:
        if (schedule_.scopes[b].opener < Opcode::timeline) {
          values_[result] = run_fold(schedule_.scopes[b], values_[a], iterations, depth + 1);
        } else {
          run_loop(schedule_.scopes[b], values_[a], iterations, depth);
        }
        break;
      case Opcode::carried:
        values_[result] = values_[scope.index] == 0
                              ? values_[b]
                              : carried_[depth][0][static_cast<std::size_t>(values_[c])];
        break;
      case Opcode::carry:
        carried_[depth][1][static_cast<std::size_t>(values_[c])] = values_[b];
        values_[result] = values_[a];
        break;
      case Opcode::lookup: {
        const std::vector<double>& table = schedule_.program.tables[b];
        values_[result] = table_entry(table.data(), table.size(), values_[a]);
        break;
      }
      case Opcode::after:
        values_[result] = values_[b];
        break;
      case Opcode::choose:
        pimfast_choose(&clocks_, values_[b], values_[c], chosen_mode_ = values_[d]);
        break;
      case Opcode::job:
        if (recording_) {
          if (has_ended()) break;
          record_job(clocks_, chosen_mode_, values_[b], values_[c], values_[d], *recording_);
        } else {
          pimfast_job(&clocks_, values_[b], values_[c], values_[d]);
        }
        break;
      default:
        values_[result] =
            compute(opcode, values_[a], values_[b], values_[c], values_[d], weights.data());
    }
  }
}

void TimelineRunner::run_loop(const Scope& loop, double count, double iterations,
                              std::size_t depth) {
  for (const Capture& capture : loop.captures) values_[capture.inner] = values_[capture.outer];
  if (loop.opener == Opcode::rounds && !recording_) {
    std::vector<double>& space = round_spaces_[depth];
    space.resize(2 * clock_space_.size());
    pimfast_rounds rounds;
    pimfast_begin_rounds(&rounds, &clocks_, space.data(), count);
    while (pimfast_next_round(&rounds, &clocks_)) run_steps(loop, iterations, depth + 1);
    return;
  }
  count = count < 0 ? 0 : std::ceil(count);
  if (!(count * iterations <= kMaxIterations) && !recording_) clocks_.origin = kNaN;
  // A recording of rounds that make no job would never reach its limit.
  const double last = recording_ ? std::min(count, kMaxIterations / iterations) : count;
  for (double index = 0; index < last && !has_ended(); ++index) {
    values_[loop.index] = index;
    const std::size_t n_before = recording_ ? recording_->events.size() : 0;
    run_steps(loop, count * iterations, depth + 1);
    if (recording_ && loop.opener == Opcode::rounds && recording_->events.size() == n_before) break;
  }
}

// Runs a sum or a recurrence that changes with the index of a loop of jobs.
double TimelineRunner::run_fold(const Scope& fold, double count, double iterations,
                                std::size_t depth) {
  for (const Capture& capture : fold.captures) values_[capture.inner] = values_[capture.outer];
  const bool is_sum = fold.opener == Opcode::loop;
  count = count < 0 ? 0 : std::ceil(count);
  if (is_sum && !((iterations *= count) <= kMaxIterations)) return kNaN;
  auto& [before, left] = carried_[depth];
  left.assign(fold.n_carried, 0);
  double sum = 0;
  for (double index = 0; index < count; ++index) {
    values_[fold.index] = index;
    before = left;
    run_steps(fold, iterations, depth);
    if (!is_sum && values_[fold.term] != 0) break;
    sum += values_[fold.term];
  }
  return is_sum ? sum : left[0];
}

bool TimelineRunner::has_ended() const {
  return std::isnan(clocks_.origin) ||
         (recording_ && recording_->events.size() >= recording_->limit);
}

double play_jobs(std::span<const ListedJob> jobs, int n_queues, Recording& recording) {
  const int count = pimfast_within(n_queues, 1, kMaxQueues);
  std::vector<double> space(static_cast<std::size_t>(count) * PIMFAST_CLOCKS_PER_QUEUE);
  pimfast_clocks clocks;
  pimfast_start(&clocks, space.data(), count);
  for (const ListedJob& job : jobs) {
    pimfast_choose(&clocks, job.first, job.count, job.mode);
    if (recording.events.size() < recording.limit) {
      record_job(clocks, job.mode, job.submit, job.busy, job.kernel, recording);
    } else {
      pimfast_job(&clocks, job.submit, job.busy, job.kernel);
    }
  }
  return pimfast_elapsed(&clocks);
}

void record_job(pimfast_clocks& clocks, double mode, double submit, double busy, double kernel,
                Recording& recording) {
  if (clocks.first == clocks.end) return;
  const int label = static_cast<int>(mode / PIMFAST_LABEL);
  const auto add = [&](Event::Kind kind, int queue, double start, double end) {
    const int shown = queue / pimfast_queues_per_stream(&clocks);
    if (end > start) recording.events.push_back({kind, label, shown, start, end});
  };
  // A blocking job leaves no clocks behind, so a copy of them takes it as one that does not block.
  std::vector<double> space(clocks.of_queues, pimfast_queue(&clocks, clocks.n_used));
  const int n_needed = std::max(clocks.n_used, clocks.end + PIMFAST_QUEUES_PER_STREAM);
  space.resize(static_cast<std::size_t>(n_needed) * PIMFAST_CLOCKS_PER_QUEUE);
  pimfast_clocks copy = clocks;
  copy.of_queues = space.data();
  copy.mode &= ~PIMFAST_BLOCKS;
  const double called = clocks.host;
  pimfast_job(&copy, submit, busy, kernel);
  pimfast_job(&clocks, submit, busy, kernel);
  add(Event::Kind::host, 0, called, clocks.host);
  const bool only_waits = copy.mode & PIMFAST_IN_STREAM && copy.mode & PIMFAST_ONLY_WAITS;
  if (only_waits || copy.mode & PIMFAST_BYPASSES) return;
  for (int queue = copy.first; queue < copy.end; ++queue) {
    const double* own = pimfast_queue(&copy, queue);
    const double end = own[PIMFAST_READY];
    add(Event::Kind::job, queue,
        copy.mode & PIMFAST_IN_STREAM ? own[PIMFAST_JOB_STARTS] : end - busy, end);
    add(Event::Kind::kernel, queue, end, end + kernel);
  }
}

}  // namespace pimfast::evaluate
