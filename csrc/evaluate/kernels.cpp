// Built once for each instruction set. It calls no inline function that other files share,
// since the linker could hand them this file's copy on a CPU that cannot run it.
#include "evaluate/kernels.hpp"

#include <utility>

#ifndef PIMFAST_KERNELS
#define PIMFAST_KERNELS kBaselineKernels
#define PIMFAST_KERNELS_NAME "baseline"
#endif

namespace pimfast::evaluate {
namespace {

template <Opcode kOpcode, unsigned kUniformMask>
void arithmetic(const double* a, const double* b, const double* c, const double* d, double* out,
                std::size_t n) {
  constexpr unsigned kUnused = ~0U << operand_count(kOpcode);
  constexpr unsigned kVarying = ~(kUniformMask | kUnused);
  const double a0 = kUniformMask & 1 ? *a : 0, b0 = kUniformMask & 2 ? *b : 0;
  const double c0 = kUniformMask & 4 ? *c : 0, d0 = kUniformMask & 8 ? *d : 0;
#pragma omp simd
  for (std::size_t k = 0; k < n; ++k) {
    out[k] = compute(kOpcode, kVarying & 1 ? a[k] : a0, kVarying & 2 ? b[k] : b0,
                     kVarying & 4 ? c[k] : c0, kVarying & 8 ? d[k] : d0);
  }
}

void lookup(const double* table, std::size_t size, const double* positions, double* out,
            std::size_t n) {
#pragma omp simd
  for (std::size_t k = 0; k < n; ++k) out[k] = table_entry(table, size, positions[k]);
}

void ramp(double first, double* out, std::size_t n) {
  for (int k = 0; k < static_cast<int>(n); ++k) out[k] = first + k;
}

void fill(double value, double* out, std::size_t n) {
  for (std::size_t k = 0; k < n; ++k) out[k] = value;
}

template <typename Element>
[[gnu::always_inline]] inline bool convert(const char* first, std::ptrdiff_t stride_B,
                                           std::int64_t n_categories, double* __restrict out,
                                           std::size_t n) {
  // A code that is negative, or beyond the last, sets the sign bit.
  std::int64_t signs = 0;
  for (std::size_t k = 0; k < n; ++k) {
    Element element;
    __builtin_memcpy(&element, first + static_cast<std::ptrdiff_t>(k) * stride_B, sizeof element);
    out[k] = static_cast<double>(element);
    if constexpr (std::is_integral_v<Element>) {
      const auto code = static_cast<std::uint64_t>(element);
      signs |= static_cast<std::int64_t>(code | (n_categories - 1 - code));
    }
  }
  return n_categories == 0 || signs >= 0;
}

template <typename Element>
bool load_as(const Column& column, std::size_t first_row, double* out, std::size_t n) {
  const char* first = column.data + static_cast<std::ptrdiff_t>(first_row) * column.stride_B;
  // The same loop twice: the compiler vectorises the one whose stride it knows.
  return column.stride_B == sizeof(Element)
             ? convert<Element>(first, sizeof(Element), column.n_categories, out, n)
             : convert<Element>(first, column.stride_B, column.n_categories, out, n);
}

bool load(const Column& column, std::size_t first_row, double* out, std::size_t n) {
  switch (column.type) {
    case ElementType::float64:
      return load_as<double>(column, first_row, out, n);
    case ElementType::int64:
      return load_as<std::int64_t>(column, first_row, out, n);
    case ElementType::int32:
      return load_as<std::int32_t>(column, first_row, out, n);
    case ElementType::int8:
      return load_as<std::int8_t>(column, first_row, out, n);
  }
  return false;
}

template <Opcode kOpcode, unsigned... kMasks>
constexpr void add_variants(Kernels& kernels, std::integer_sequence<unsigned, kMasks...>) {
  ((kernels.arithmetic[static_cast<std::size_t>(kOpcode)][kMasks] = arithmetic<kOpcode, kMasks>),
   ...);
}

constexpr Kernels all_kernels() {
  Kernels kernels{PIMFAST_KERNELS_NAME, {}, lookup, ramp, fill, load};
#define X(name, n_operands, value) \
  add_variants<Opcode::name>(kernels, std::make_integer_sequence<unsigned, 1 << n_operands>{});
  PIMFAST_OPERATIONS(X)
#undef X
  return kernels;
}

}  // namespace

constinit const Kernels PIMFAST_KERNELS = all_kernels();

}  // namespace pimfast::evaluate
