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
                std::size_t n, const double* weights) {
  constexpr unsigned kUnused = ~0U << operand_count(kOpcode);
  constexpr unsigned kVarying = ~(kUniformMask | kUnused);
  const double a0 = kUniformMask & 1 ? *a : 0, b0 = kUniformMask & 2 ? *b : 0;
  const double c0 = kUniformMask & 4 ? *c : 0, d0 = kUniformMask & 8 ? *d : 0;
  const double w[kMaxWeights] = {weights[0], weights[1], weights[2]};
#pragma omp simd
  for (std::size_t k = 0; k < n; ++k) {
    out[k] = compute(kOpcode, kVarying & 1 ? a[k] : a0, kVarying & 2 ? b[k] : b0,
                     kVarying & 4 ? c[k] : c0, kVarying & 8 ? d[k] : d0, w);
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

// Before AVX-512, x86 has no vector instruction that converts 64-bit integers. One from 0 up to
// 2^52 can be written into the fraction of 2^52 instead. Returns all their bits, joined.
std::int64_t load_small_integers(const std::int64_t* elements, double* __restrict out,
                                 std::size_t n) {
  std::int64_t all_bits = 0;
  for (std::size_t k = 0; k < n; ++k) {
    const std::int64_t bits = elements[k] | __builtin_bit_cast(std::int64_t, 0x1p52);
    out[k] = __builtin_bit_cast(double, bits) - 0x1p52;
    all_bits |= elements[k];
  }
  return all_bits;
}

template <typename Element>
double load_as(const Column& column, std::size_t first_row, double* __restrict out, std::size_t n) {
  const auto stride = column.stride_B / static_cast<std::ptrdiff_t>(sizeof(Element));
  const Element* elements = reinterpret_cast<const Element*>(column.data) +
                            static_cast<std::ptrdiff_t>(first_row) * stride;
  if constexpr (std::is_same_v<Element, std::int64_t>) {
    const std::int64_t all_bits = stride == 1 ? load_small_integers(elements, out, n) : -1;
    if (all_bits >> 52 == 0) return static_cast<double>(all_bits);
  }
  Element all_bits = 0;
  const auto convert = [&](std::size_t k, Element element) {
    out[k] = static_cast<double>(element);
    if constexpr (std::is_integral_v<Element>) all_bits |= element;
  };
  if (stride == 1) {
    for (std::size_t k = 0; k < n; ++k) convert(k, elements[k]);
  } else {
    for (std::ptrdiff_t k = 0; k < static_cast<std::ptrdiff_t>(n); ++k)
      convert(k, elements[k * stride]);
  }
  return std::is_integral_v<Element> && all_bits >= 0 ? static_cast<double>(all_bits) : kNaN;
}

double load(const Column& column, std::size_t first_row, double* out, std::size_t n) {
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
  return kNaN;
}

// Numbers from 0 up are ordered as their bits are. Negative ones and NaN then lie above them all.
bool all_within(const double* values, std::size_t n, double least, double greatest) {
  if (!(least <= greatest)) return false;
  const auto low = __builtin_bit_cast(std::uint64_t, least);
  const auto high = __builtin_bit_cast(std::uint64_t, __builtin_fabs(greatest));
  std::uint64_t borrows = 0;
  for (std::size_t k = 0; k < n; ++k) {
    const auto bits = __builtin_bit_cast(std::uint64_t, values[k]);
    borrows |= (bits - low) | (high - bits);
  }
  return borrows >> 63 == 0;
}

void keep_least(const double* terms, bool uniform, double index, double* least, double* best,
                std::size_t n) {
  const auto keep = [=](auto term_at) {
#pragma omp simd
    for (std::size_t k = 0; k < n; ++k) {
      const double term = term_at(k), before = least[k], best_before = best[k];
      best[k] = term < before ? index : best_before;
      least[k] = term < before ? term : before;
    }
  };
  uniform ? keep([term = *terms](std::size_t) { return term; })
          : keep([terms](std::size_t k) { return terms[k]; });
}

template <Opcode kOpcode, unsigned... kMasks>
constexpr void add_variants(Kernels& kernels, std::integer_sequence<unsigned, kMasks...>) {
  constexpr unsigned kUsed = (1U << operand_count(kOpcode)) - 1;
  ((kernels.arithmetic[static_cast<std::size_t>(kOpcode)][kMasks] =
        arithmetic<kOpcode, kMasks & kUsed>),
   ...);
}

constexpr Kernels all_kernels() {
  Kernels kernels{PIMFAST_KERNELS_NAME, {}, lookup, ramp, fill, load, all_within, keep_least};
#define X(name, n_operands, value) \
  add_variants<Opcode::name>(kernels, std::make_integer_sequence<unsigned, 1 << kMaxOperands>{});
  PIMFAST_OPERATIONS(X)
#undef X
  return kernels;
}

}  // namespace

constinit const Kernels PIMFAST_KERNELS = all_kernels();

}  // namespace pimfast::evaluate
