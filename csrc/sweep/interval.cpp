#include "sweep/interval.hpp"

#include <algorithm>
#include <cmath>

namespace pimfast::sweep {
namespace {

using evaluate::Opcode;

double value_of(Opcode opcode, double a, double b = 0) {
  return evaluate::compute(opcode, a, b, 0, 0, nullptr);
}

// The C library's functions are nearly, but not quite, monotonic.
Interval with_margin(Interval found) {
  constexpr double kMargin = 1e-14, kTiny = std::numeric_limits<double>::min();
  const double largest = std::numeric_limits<double>::max();
  found.low = std::min(found.low, largest), found.high = std::max(found.high, -largest);
  found.low -= kMargin * std::abs(found.low) + kTiny;
  found.high += kMargin * std::abs(found.high) + kTiny;
  return found;
}

// For an operation that is at its extremes where its operands are at theirs.
template <typename Operation>
Interval of_corners(const Interval& a, const Interval& b, Operation operation) {
  const bool has_infinity = !std::isfinite(a.high - a.low) || !std::isfinite(b.high - b.low);
  Interval found{kInfinity, -kInfinity, a.may_be_nan || b.may_be_nan || has_infinity};
  for (const double corner : {operation(a.low, b.low), operation(a.low, b.high),
                              operation(a.high, b.low), operation(a.high, b.high)}) {
    found.low = corner < found.low ? corner : found.low;
    found.high = corner > found.high ? corner : found.high;
  }
  return found.is_empty() ? kAnything : found;
}

Interval magnitude(const Interval& a) {
  return {std::max({a.low, -a.high, 0.0}), std::max(-a.low, a.high), a.may_be_nan, a.whole};
}

Interval power(const Interval& a, const Interval& b) {
  const auto raise = [](double base, double exponent) { return std::pow(base, exponent); };
  if (a.may_be_nan || b.may_be_nan) return kAnything;
  if (a.is_point() && b.is_point() && a.low != 0) return point(raise(a.low, b.low));
  if (a.low > 0 || (a.low == 0 && b.low > 0)) return with_margin(of_corners(a, b, raise));
  if (!(b.is_point() && b.whole && b.low > 0)) return kAnything;
  return with_margin(of_corners(std::fmod(b.low, 2) == 0 ? magnitude(a) : a, b, raise));
}

Interval arithmetic(Opcode opcode, const Interval& a, const Interval& b) {
  if (a.is_empty() || b.is_empty()) return kOnlyNaN;
  // Most operations are sums and products of sizes, which need two corners only.
  if (opcode != Opcode::subtract && opcode != Opcode::divide && a.low >= 0 && b.low >= 0 &&
      a.high + b.high < kInfinity) {
    const bool adds = opcode == Opcode::add;
    return {adds ? a.low + b.low : a.low * b.low, adds ? a.high + b.high : a.high * b.high,
            a.may_be_nan || b.may_be_nan, a.whole && b.whole};
  }
  if (opcode == Opcode::divide) {
    if (b.may_be_false()) return kAnything;
    return of_corners(a, b, [](double x, double y) { return x / y; });
  }
  const auto times = [](double x, double y) { return x * y; };
  Interval found =
      opcode == Opcode::add        ? of_corners(a, b, [](double x, double y) { return x + y; })
      : opcode == Opcode::subtract ? of_corners(a, b, [](double x, double y) { return x - y; })
      : &a == &b                   ? of_corners(magnitude(a), magnitude(a), times)
                                   : of_corners(a, b, times);
  found.whole = a.whole && b.whole;
  return found;
}

Interval rising(Opcode opcode, Interval a) {
  if (opcode == Opcode::sqrt || opcode == Opcode::log || opcode == Opcode::log2) {
    a = {std::max(a.low, 0.0), a.high, a.may_be_nan || a.low < 0};
  }
  if (a.is_empty()) return kOnlyNaN;
  const bool is_inexact = opcode >= Opcode::exp && opcode <= Opcode::log2;
  const Interval found{value_of(opcode, a.low), value_of(opcode, a.high), a.may_be_nan,
                       opcode == Opcode::float32 ? a.whole : !is_inexact && opcode != Opcode::sqrt};
  return is_inexact && a.low != a.high ? with_margin(found) : found;
}

// Beside a NaN, both give their second operand.
Interval extreme(Opcode opcode, const Interval& a, const Interval& b) {
  if (a.is_empty() || b.is_empty()) return b;
  const Interval found{value_of(opcode, a.low, b.low), value_of(opcode, a.high, b.high),
                       b.may_be_nan, a.whole && b.whole};
  return a.may_be_nan ? hull(found, b) : found;
}

Interval truth(bool may_hold, bool may_fail) {
  return {1.0 - may_fail, 1.0 * may_hold, false, true};
}

Interval comparison(Opcode opcode, const Interval& a, const Interval& b) {
  const bool has_values = !a.is_empty() && !b.is_empty();
  const bool has_nan = a.may_be_nan || b.may_be_nan;
  if (opcode == Opcode::less)
    return truth(has_values && a.low < b.high, has_nan || a.high >= b.low);
  if (opcode == Opcode::at_most) {
    return truth(has_values && a.low <= b.high, has_nan || a.high > b.low);
  }
  const bool may_equal = has_values && a.low <= b.high && b.low <= a.high;
  const bool may_differ = has_nan || (&a != &b && (a.low != b.high || a.high != b.low));
  return opcode == Opcode::equal ? truth(may_equal, may_differ) : truth(may_differ, may_equal);
}

Interval checked(Opcode opcode, Interval passed, const Interval& value, const Interval& limit) {
  const double least = opcode == Opcode::check_count ? 1 : 0;
  if (value.is_empty() || value.high < least || value.low > limit.high) return kOnlyNaN;
  passed.may_be_nan |= value.may_be_nan || limit.may_be_nan || value.low < least ||
                       value.high > limit.low || (opcode != Opcode::check_size && !value.whole);
  return passed;
}

}  // namespace

Interval point(double value) {
  return std::isnan(value) ? kOnlyNaN : Interval{value, value, false, value == std::floor(value)};
}

Interval hull(const Interval& a, const Interval& b) {
  return {std::min(a.low, b.low), std::max(a.high, b.high), a.may_be_nan || b.may_be_nan,
          a.whole && b.whole};
}

[[gnu::flatten]] Interval bound(Opcode opcode, const Interval& a, const Interval& b,
                                const Interval& c) {
  switch (opcode) {
    case Opcode::add:
    case Opcode::subtract:
    case Opcode::multiply:
    case Opcode::divide:
      return arithmetic(opcode, a, b);
    case Opcode::power:
      return power(a, b);
    case Opcode::min:
    case Opcode::max:
      return extreme(opcode, a, b);
    case Opcode::less:
    case Opcode::at_most:
    case Opcode::equal:
    case Opcode::unequal:
      return comparison(opcode, a, b);
    case Opcode::abs:
      return a.is_empty() ? a : magnitude(a);
    case Opcode::floor:
    case Opcode::ceil:
    case Opcode::sqrt:
    case Opcode::exp:
    case Opcode::log:
    case Opcode::log2:
    case Opcode::float32:
    case Opcode::next_pow2:
      return rising(opcode, a);
    case Opcode::select:
      return !a.may_be_true() ? c : a.may_be_false() ? hull(b, c) : b;
    case Opcode::check_size:
    case Opcode::check_index:
    case Opcode::check_count:
      return checked(opcode, a, b, c);
    default:
      return kAnything;
  }
}

}  // namespace pimfast::sweep
