// The integer arithmetic that host programs use. pimfast/_learn/operations.py spells each out.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>

namespace pimfast::learn {

enum class Operation : std::uint8_t {
  add,
  subtract,
  multiply,
  ceil_divide,
  floor_divide,
  modulo,
  minimum,
  maximum,
  align_up,
  align_down,
  last_chunk,
  remaining,
  chunk,
  share,
  pad_unaligned,
  next_pow2,
  ceil_log2,
  shift_left,
  triangle,
  square_root,
  shift_right,
  shift_right_up,
  divide_into,
};

inline constexpr std::array operation_names{
    "add",      "subtract",    "multiply",      "ceil_divide",    "floor_divide", "modulo",
    "minimum",  "maximum",     "align_up",      "align_down",     "last_chunk",   "remaining",
    "chunk",    "share",       "pad_unaligned", "next_pow2",      "ceil_log2",    "shift_left",
    "triangle", "square_root", "shift_right",   "shift_right_up", "divide_into",
};

inline constexpr double undefined = std::numeric_limits<double>::quiet_NaN();
inline constexpr double max_exact = 0x1p53;

// std::floor is a library call on baseline x86-64. This is free of branches, and so vectorises.
inline double round_down(double x) {
  const double absorbs_fraction = std::copysign(0x1p52, x);
  const double nearest = (x + absorbs_fraction) - absorbs_fraction;
  const double below = nearest - (nearest > x ? 1.0 : 0.0);
  return std::abs(x) < 0x1p52 ? below : x;
}

inline bool is_whole(double x) { return std::abs(x) < max_exact && round_down(x) == x; }
inline double quotient_down(double a, double b) { return round_down(a / (b > 0 ? b : undefined)); }
inline double quotient_up(double a, double b) { return -quotient_down(-a, b); }
inline double remainder_of(double a, double b) { return a - b * quotient_down(a, b); }

inline double bits_for(double x) {
  if (!(x >= 1 && x < max_exact)) return undefined;
  int exponent = 0;
  return std::frexp(x, &exponent) == 0.5 ? exponent - 1 : exponent;
}

inline double shifted(double x, double bits) {
  const bool fits = bits >= 0 && bits < 53 && is_whole(bits);
  return fits ? x * static_cast<double>(std::int64_t{1} << static_cast<int>(bits)) : undefined;
}

inline double apply(Operation operation, double a, double b, double c) {
  using enum Operation;
  switch (operation) {
    case add:
      return a + b;
    case subtract:
      return a - b;
    case multiply:
      return a * b;
    case ceil_divide:
      return quotient_up(a, b);
    case floor_divide:
      return quotient_down(a, b);
    case modulo:
      return remainder_of(a, b);
    case minimum:
      return std::min(a, b);
    case maximum:
      return std::max(a, b);
    case align_up:
      return quotient_up(a, b) * b;
    case align_down:
      return quotient_down(a, b) * b;
    case last_chunk:
      return remainder_of(a - 1, b) + 1;
    case remaining:
      return a - c * b;
    case chunk:
      return std::min(b, a - c * b);
    case share:
      return quotient_up(a - c, b);
    case pad_unaligned:
      return remainder_of(a, c) == 0 ? a : quotient_up(a, b) * b;
    case next_pow2:
      return shifted(1, bits_for(std::max(a, 1.0)));
    case ceil_log2:
      return bits_for(a);
    case shift_left:
      return shifted(b, a);
    case triangle:
      return a * (a + 1) / 2;
    case square_root:
      return round_down(std::sqrt(a >= 0 ? a : undefined));
    case shift_right:
      return quotient_down(a, shifted(1, b));
    case shift_right_up:
      return quotient_up(a, shifted(1, b));
    case divide_into:
      return quotient_down(b, a);
  }
  return undefined;
}

}  // namespace pimfast::learn
