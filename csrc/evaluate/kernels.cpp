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

// Calls `use` with the position and the value of each of some rows.
template <typename Element, typename Use>
[[gnu::always_inline]] inline void for_each_element(const Column& column, std::size_t first_row,
                                                    std::size_t n, Use use) {
  const auto stride = column.stride_B / static_cast<std::ptrdiff_t>(sizeof(Element));
  const Element* elements = reinterpret_cast<const Element*>(column.data) +
                            static_cast<std::ptrdiff_t>(first_row - column.first_row) * stride;
  if (stride == 1) {
    for (std::size_t k = 0; k < n; ++k) use(k, elements[k]);
  } else {
    for (std::size_t k = 0; k < n; ++k) use(k, elements[static_cast<std::ptrdiff_t>(k) * stride]);
  }
}

template <typename Element>
double load_as(const Column& column, std::size_t first_row, double* __restrict out, std::size_t n) {
  if (std::is_same_v<Element, std::int64_t> && column.stride_B == sizeof(Element)) {
    const auto* elements = reinterpret_cast<const std::int64_t*>(column.data);
    const std::int64_t bits =
        load_small_integers(elements + (first_row - column.first_row), out, n);
    if (bits >> 52 == 0) return static_cast<double>(bits);
  }
  Element all_bits = 0;
  for_each_element<Element>(column, first_row, n, [&](std::size_t k, Element element) {
    out[k] = static_cast<double>(element);
    if constexpr (std::is_integral_v<Element>) all_bits |= element;
  });
  const auto at_most = static_cast<double>(all_bits);
  return std::is_integral_v<Element> && at_most >= 0 ? at_most : kNaN;
}

double load(const Column& column, std::size_t first_row, double* out, std::size_t n) {
#define X(name, Element, letter) \
  if (column.type == ElementType::name) return load_as<Element>(column, first_row, out, n);
  PIMFAST_NUMBER_TYPES(X)
#undef X
  return kNaN;
}

template <typename Element>
bool load_integers_as(const Column& column, std::size_t first_row, std::int32_t* __restrict out,
                      std::size_t n, IntegerRange* range) {
  if constexpr (std::is_integral_v<Element>) {
    constexpr Element kLargest = std::numeric_limits<Element>::max();
    constexpr Element kSmallest = std::numeric_limits<Element>::min();
    Element least = kLargest, greatest = kSmallest;
    for_each_element<Element>(column, first_row, n, [&](std::size_t k, Element element) {
      out[k] = static_cast<std::int32_t>(element);
      least = element < least ? element : least;
      greatest = element > greatest ? element : greatest;
    });
    *range = {static_cast<std::int32_t>(least), static_cast<std::int32_t>(greatest)};
    return static_cast<double>(least) >= INT32_MIN && static_cast<double>(greatest) <= INT32_MAX;
  }
  return false;
}

void load_bits(const unsigned char* bytes, std::size_t first, std::int32_t* __restrict out,
               std::size_t n) {
  const auto bit_at = [=](std::size_t bit) { return bytes[bit / 8] >> bit % 8 & 1; };
  std::size_t k = 0;
  for (; k < n && (first + k) % 8 != 0; ++k) out[k] = bit_at(first + k);
  for (; k + 16 <= n; k += 16) {
    const unsigned char* pair = bytes + (first + k) / 8;
    const int bits = pair[0] | pair[1] << 8;
#pragma omp simd
    for (int lane = 0; lane < 16; ++lane) out[k + lane] = bits >> lane & 1;
  }
  for (; k < n; ++k) out[k] = bit_at(first + k);
}

bool load_integers(const Column& column, std::size_t first_row, std::int32_t* out, std::size_t n,
                   IntegerRange* range) {
#define X(name, Element, letter)        \
  if (column.type == ElementType::name) \
    return load_integers_as<Element>(column, first_row, out, n, range);
  PIMFAST_NUMBER_TYPES(X)
#undef X
  load_bits(reinterpret_cast<const unsigned char*>(column.data),
            column.first_bit + first_row - column.first_row, out, n);
  *range = {0, 1};
  return true;
}

// A few small entries fit the nibbles of one integer, and a shift is far faster than a gather.
void recode(const std::int32_t* dictionary, std::size_t size, std::int32_t* __restrict values,
            std::size_t n) {
  std::uint32_t nibbles = 0;
  bool fits = size <= 8;
  for (std::size_t k = 0; fits && k < size; ++k) {
    fits = dictionary[k] >= -1 && dictionary[k] < 15;
    nibbles |= (static_cast<std::uint32_t>(dictionary[k]) + 1) << 4 * k;
  }
  if (fits) {
    for (std::size_t k = 0; k < n; ++k) {
      values[k] = static_cast<std::int32_t>(nibbles >> 4 * values[k] & 15) - 1;
    }
  } else {
    for (std::size_t k = 0; k < n; ++k) values[k] = dictionary[values[k]];
  }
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
  Kernels kernels{PIMFAST_KERNELS_NAME, {},     lookup,     ramp,      fill, load,
                  load_integers,        recode, all_within, keep_least};
#define X(name, n_operands, value) \
  add_variants<Opcode::name>(kernels, std::make_integer_sequence<unsigned, 1 << kMaxOperands>{});
  PIMFAST_OPERATIONS(X)
#undef X
  return kernels;
}

}  // namespace

constinit const Kernels PIMFAST_KERNELS = all_kernels();

}  // namespace pimfast::evaluate
