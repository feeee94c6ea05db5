#include "evaluate/native.hpp"

#include <algorithm>

#include "clocks.h"

namespace pimfast::evaluate {
namespace {

static_assert(sizeof(pimfast_clocks) <= kTimelineState * sizeof(double) &&
              sizeof(pimfast_rounds) <= kTimelineState * sizeof(double));

int must_stop(Watch* watch) {
  try {
    if (watch) watch->tasks.checkpoint();
    return 0;
  } catch (...) {
    watch->reason_to_stop = std::current_exception();
    return 1;
  }
}

int next_turn(pimfast_clocks* clocks, double index, double count, double iterations) {
  if (!(iterations <= kMaxIterations)) clocks->origin = kNaN;
  return index < count && clocks->origin == clocks->origin;
}

template <Opcode kOpcode>
void compute_in_place(double* a, const double* b, std::size_t n) {
  for (std::size_t k = 0; k < n; ++k) a[k] = compute(kOpcode, a[k], b[k], 0, 0, nullptr);
}

// Returns rows that lie side by side: the column's own, or else a copy in `space`.
template <typename Element, typename Space>
const void* contiguous(const Column& column, std::size_t row, std::size_t n_lanes, Space space) {
  const char* first = address_of(column, row);
  if (column.stride_B == sizeof(Element)) return first;
  const auto* source = reinterpret_cast<const Element*>(first);
  auto* copy = reinterpret_cast<Element*>(space().reals);
  const auto stride = column.stride_B / static_cast<std::ptrdiff_t>(sizeof(Element));
  if (stride == 0) std::fill_n(copy, n_lanes, *source);
  for (std::ptrdiff_t k = 0; stride != 0 && k < static_cast<std::ptrdiff_t>(n_lanes); ++k) {
    copy[k] = source[k * stride];
  }
  return copy;
}

bool needs_decoding(const Column& column) {
  return column.type >= ElementType::bits || !column.dictionary.empty();
}

// Native code tests codes only where they are integers.
bool has_real_codes(const Column& column) {
  return column.type <= ElementType::float32 && column.n_categories > 0;
}

}  // namespace

ElementType native_type(const Column& column) {
  if (needs_decoding(column)) return ElementType::int32;
  return has_real_codes(column) ? ElementType::float64 : column.type;
}

std::map<std::string, std::uintptr_t> native_helpers() {
  const auto address = [](auto* function) { return reinterpret_cast<std::uintptr_t>(function); };
  return {
#define X(name) {#name, address(compute_in_place<Opcode::name>)},
      X(power) X(exp) X(log) X(log2) X(float32) X(next_pow2)
#undef X
#define X(name) {#name, address(pimfast_##name)},
          X(start) X(choose) X(job) X(elapsed) X(begin_rounds) X(next_round)
#undef X
              {"next_turn", address(next_turn)},
      {"must_stop", address(must_stop)}};
}

NativeRunner::NativeRunner(BlockEntry entry, const Kernels& kernels, std::size_t n_inputs,
                           Tasks& tasks)
    : entry_(entry), kernels_(kernels), watch_{tasks}, inputs_(n_inputs) {}

bool NativeRunner::run_block(std::span<const Column> columns, std::size_t row, std::size_t n_lanes,
                             double* out, std::size_t out_stride) {
  if (!entry_.run || n_lanes < entry_.least_rows) return false;
  for (std::size_t n = 0; n < columns.size(); ++n) inputs_[n] = read(columns[n], n, row, n_lanes);
  const bool is_done = entry_.run(&watch_, inputs_.data(), n_lanes, out, out_stride);
  if (watch_.reason_to_stop) std::rethrow_exception(watch_.reason_to_stop);
  return is_done;
}

const void* NativeRunner::read(const Column& column, std::size_t input, std::size_t row,
                               std::size_t n_lanes) {
  const auto space = [&]() -> Space& {
    if (!spaces_) spaces_.reset(new Space[inputs_.size()]);
    return spaces_[input];
  };
  if (needs_decoding(column)) {
    if (!read_integers(kernels_, column, row, n_lanes, space().integers)) throw UnknownCode();
    return space().integers;
  }
  if (has_real_codes(column)) {
    double* reals = space().reals;
    if (read_reals(kernels_, column, row, n_lanes, reals).uniform) {
      kernels_.fill(reals[0], reals, n_lanes);
    }
    return reals;
  }
#define X(name, Element, letter) \
  if (column.type == ElementType::name) return contiguous<Element>(column, row, n_lanes, space);
  PIMFAST_NUMBER_TYPES(X)
#undef X
  return nullptr;
}

}  // namespace pimfast::evaluate
