#include "evaluate/reading.hpp"

#include <algorithm>

#include "evaluate/vocabulary.hpp"

namespace pimfast::evaluate {

bool read_integers(const Kernels& kernels, const Column& column, std::size_t row,
                   std::size_t n_lanes, std::int32_t* space) {
  IntegerRange range{};
  if (column.type > ElementType::bits) {
    column.vocabulary->encode(column, row, space, n_lanes);
    return true;
  }
  if (!kernels.load_integers(column, row, space, n_lanes, &range)) return false;
  if (column.dictionary.empty()) return true;
  if (range.least < 0 || range.greatest >= std::ssize(column.dictionary)) throw UnknownCode();
  kernels.recode(column.dictionary.data(), column.dictionary.size(), space, n_lanes);
  return true;
}

Lanes read_reals(const Kernels& kernels, const Column& column, std::size_t row, std::size_t n_lanes,
                 double* space) {
  const bool uniform = column.stride_B == 0 && column.type != ElementType::bits;
  const std::size_t n = uniform ? 1 : n_lanes;
  double at_most;
  if (column.type < ElementType::bits && column.dictionary.empty()) {
    at_most = kernels.load(column, row, space, n);
  } else {
    alignas(64) std::int32_t integers[kMostLanes];
    if (!read_integers(kernels, column, row, n, integers)) throw UnknownCode();
    const Column read{reinterpret_cast<const char*>(integers), 4, ElementType::int32};
    at_most = kernels.load(read, 0, space, n);
  }
  if (const auto last_code = static_cast<double>(column.n_categories - 1);
      last_code >= 0 && !(at_most <= last_code)) {
    if (!kernels.all_within(space, n, 0, last_code)) throw UnknownCode();
    at_most = last_code;
  }
  return {space, uniform, column.type > ElementType::float32, at_most};
}

}  // namespace pimfast::evaluate
