#include "evaluate/compiled.hpp"

#include <algorithm>

namespace pimfast::evaluate {
namespace {

// Few enough that the converted inputs stay in the first-level cache.
constexpr std::size_t kNarrowLanes = 1024;

bool is_wide(const Column& column) {
  return holds_plain(column, ElementType::int64) || holds_plain(column, ElementType::float64);
}

}  // namespace

CompiledRunner::CompiledRunner(CompiledBlock code, const Kernels& kernels, std::size_t n_inputs,
                               Tasks& tasks)
    : code_(code),
      kernels_(kernels),
      tasks_(tasks),
      inputs_(n_inputs),
      spaces_(new Space[n_inputs]) {}

void CompiledRunner::run_block(std::span<const Column> columns, std::size_t row,
                               std::size_t n_lanes, double* out, std::size_t out_stride) {
  std::size_t done = 0;
  while (done < n_lanes && !std::ranges::all_of(columns, is_wide)) {
    const std::size_t n = std::min(kNarrowLanes, n_lanes - done);
    if (!run_narrow(columns, row + done, n, out + done, out_stride)) break;
    done += n;
  }
  if (done < n_lanes) run_wide(columns, row + done, n_lanes - done, out + done, out_stride);
}

// The range of a block's integers settles the checks of all its rows at once.
bool CompiledRunner::run_narrow(std::span<const Column> columns, std::size_t row,
                                std::size_t n_lanes, double* out, std::size_t out_stride) {
  for (std::size_t n = 0; n < columns.size(); ++n) {
    const auto range = read_integers(kernels_, columns[n], row, n_lanes, spaces_[n].integers);
    const std::int64_t n_codes = columns[n].n_categories;
    if (!range || (n_codes > 0 && (range->least < 0 || range->greatest >= n_codes))) return false;
    inputs_[n] = {spaces_[n].integers, CompiledInput::int32, *range};
    inputs_[n].later = later_address(columns[n], row + 2 * kNarrowLanes);
    inputs_[n].stride_B = std::clamp<std::ptrdiff_t>(columns[n].stride_B, 0, 16);
  }
  return run_code(out, out_stride, n_lanes) == 0;
}

// Memory sets the pace here, so the code reads int64 and float64 columns itself, all at once.
void CompiledRunner::run_wide(std::span<const Column> columns, std::size_t row, std::size_t n_lanes,
                              double* out, std::size_t out_stride) {
  for (std::size_t n = 0; n < columns.size(); ++n) {
    const bool holds_integers = columns[n].type == ElementType::int64;
    inputs_[n] = {address_of(columns[n], row),
                  holds_integers ? CompiledInput::int64 : CompiledInput::float64};
    if (!is_wide(columns[n])) convert(columns[n], n, row, n_lanes);
  }
  const int found = run_code(out, out_stride, n_lanes);
  if (found == 0) return;
  // An unknown code is one of the causes of a NaN, and the only one that is an error.
  for (std::size_t n = 0; n < columns.size(); ++n) {
    const bool is_needed = (found & kNeedsReals) || columns[n].n_categories > 0;
    if (inputs_[n].holds == CompiledInput::int64 && is_needed) convert(columns[n], n, row, n_lanes);
  }
  if (found & kNeedsReals) run_code(out, out_stride, n_lanes);
}

void CompiledRunner::convert(const Column& column, std::size_t input, std::size_t row,
                             std::size_t n_lanes) {
  double* space = spaces_[input].reals;
  if (read_reals(kernels_, column, row, n_lanes, space).uniform) {
    kernels_.fill(space[0], space, n_lanes);
  }
  inputs_[input] = {space, CompiledInput::float64};
}

int CompiledRunner::run_code(double* out, std::size_t out_stride, std::size_t n_lanes) {
  const int found = code_(inputs_.data(), out, out_stride, n_lanes, &watch_);
  if (reason_to_stop_) std::rethrow_exception(reason_to_stop_);
  return found;
}

// An exception must not pass through the compiled C, so it waits until that has returned.
int CompiledRunner::must_stop(void* context) {
  auto& runner = *static_cast<CompiledRunner*>(context);
  try {
    runner.tasks_.checkpoint();
  } catch (...) {
    runner.reason_to_stop_ = std::current_exception();
  }
  return runner.reason_to_stop_ != nullptr;
}

}  // namespace pimfast::evaluate
