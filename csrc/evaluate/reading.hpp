// Reading a block of a column, however it is stored.
#pragma once

#include <stdexcept>

#include "evaluate/column.hpp"
#include "evaluate/interpreter.hpp"

namespace pimfast::evaluate {

// No block has more rows than this.
inline constexpr std::size_t kMostLanes = 2048;

struct UnknownCode : std::out_of_range {
  UnknownCode() : std::out_of_range("a category code is out of range") {}
};

inline bool holds_plain(const Column& column, ElementType type) {
  return column.type == type && column.stride_B == sizeof(double) && column.dictionary.empty();
}

inline const char* address_of(const Column& column, std::size_t row) {
  return column.data + static_cast<std::ptrdiff_t>(row - column.first_row) * column.stride_B;
}

// Beyond a column, an address may only be computed as a number.
inline std::uintptr_t later_address(const Column& column, std::size_t row) {
  return reinterpret_cast<std::uintptr_t>(column.data) +
         (row - column.first_row) * static_cast<std::size_t>(column.stride_B);
}

// Were it not inlined, GCC would take it for a function without effect and drop its calls.
[[gnu::always_inline]] inline void prefetch(const Column& column, std::size_t row,
                                            std::size_t end) {
  constexpr std::ptrdiff_t kLineB = 64;
  if (column.stride_B <= 0 || column.stride_B > kLineB) return;
  const std::uintptr_t last = later_address(column, end);
  for (std::uintptr_t line = later_address(column, row); line < last; line += kLineB) {
    __builtin_prefetch(reinterpret_cast<const char*>(line), 0, 1);
  }
}

// Returns false unless the rows are integers of 32 bits. An unknown word gets the code -1.
bool read_integers(const Kernels& kernels, const Column& column, std::size_t row,
                   std::size_t n_lanes, std::int32_t* space);

// Throws UnknownCode. Of a column with a stride of zero, it reads one lane.
Lanes read_reals(const Kernels& kernels, const Column& column, std::size_t row, std::size_t n_lanes,
                 double* space);

}  // namespace pimfast::evaluate
