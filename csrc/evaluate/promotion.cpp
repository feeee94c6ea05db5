#include "evaluate/promotion.hpp"

#include <algorithm>
#include <chrono>

namespace pimfast::evaluate {
namespace {

// A program that is asked again is likely to be asked many more times. So it is compiled once the
// interpreter has taken this share of the time that compiling does.
constexpr double kShareWhenAskedAgain = 0.1;
// A large batch is timed on this share of its rows, to see whether the rest pays for compiling.
constexpr std::size_t kRowsPerSampledRow = 32, kLeastSample = 64;

}  // namespace

Promotion::History& Promotion::history_of(std::span<const Column> columns) {
  const auto kind_of = [](const Column& c) { return std::pair(native_type(c), c.n_categories); };
  for (History& history : histories_) {
    if (std::ranges::equal(history.kinds, columns, {}, {}, kind_of)) return history;
  }
  Kinds kinds(columns.size());
  std::ranges::transform(columns, kinds.begin(), kind_of);
  return histories_.emplace_back(History{std::move(kinds)});
}

void Promotion::evaluate(const Schedule& schedule, Batch batch, BatchOptions options,
                         Unlocked unlocked) {
  History& history = history_of(batch.inputs);
  const auto run = [&] { unlocked([&] { evaluate_batch(schedule, batch, options); }); };
  const auto interpret = [&] {
    const auto start = std::chrono::steady_clock::now();
    run();
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    history.interpreted_s += taken.count();
    return taken.count();
  };
  if (!history.is_compiled) {
    if (history.interpreted_s < kShareWhenAskedAgain * compile_s_ || batch.n_rows == 1) {
      const std::size_t n_sampled = batch.n_rows / kRowsPerSampledRow;
      if (n_sampled < kLeastSample) return static_cast<void>(interpret());
      batch.end_row = n_sampled;
      const double expected_s = interpret() * kRowsPerSampledRow;
      batch.first_row = std::exchange(batch.end_row, batch.n_rows);
      if (expected_s < 2 * compile_s_) return static_cast<void>(interpret());
    }
    // Other threads go on in the interpreter meanwhile. An interrupted attempt is made again.
    history.is_compiled = true;
    try {
      history.entry = compile_(history.kinds);
    } catch (...) {
      history.is_compiled = false;
      throw;
    }
  }
  options.native = history.entry;
  run();
}

}  // namespace pimfast::evaluate
