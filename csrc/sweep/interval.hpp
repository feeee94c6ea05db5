// The values that an operation can give, when its operands lie in intervals.
//
// These bound what the interpreter computes, and not real arithmetic. Rounding is monotonic, so the
// ends go through the same operations as the values between them, and need no margin.
#pragma once

#include <limits>

#include "evaluate/opcodes.hpp"

namespace pimfast::sweep {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Interval {
  // Of the values that are not NaN. If there are none, `low` lies above `high`.
  double low, high;
  bool may_be_nan = false;
  bool whole = false;

  bool is_empty() const { return low > high; }
  bool is_point() const { return low == high && !may_be_nan; }
  bool may_be_true() const { return may_be_nan || low != 0 || high != 0; }
  bool may_be_false() const { return low <= 0 && high >= 0; }
};

inline constexpr Interval kOnlyNaN{kInfinity, -kInfinity, true, true};
inline constexpr Interval kAnything{-kInfinity, kInfinity, true};

Interval point(double value);
Interval hull(const Interval& a, const Interval& b);

// For a basic operation. `a` and `b` are the same object if they are the same value.
Interval bound(evaluate::Opcode opcode, const Interval& a, const Interval& b, const Interval& c);

}  // namespace pimfast::sweep
