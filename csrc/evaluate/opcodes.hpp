// The one table of arithmetic operations: name, number of operands, and value.
#pragma once

#include <cstddef>
#include <cstdint>

// The checks pass `a` on if `b` lies within the limit `c`, and give NaN otherwise.
#define PIMFAST_BASIC_OPERATIONS(X)                                           \
  X(add, 2, a + b)                                                            \
  X(subtract, 2, a - b)                                                       \
  X(multiply, 2, (a * b))                                                     \
  X(divide, 2, a / b)                                                         \
  X(power, 2, a == 1 ? 1.0 : math::pow(a, b))                                 \
  X(min, 2, a < b ? a : b)                                                    \
  X(max, 2, a > b ? a : b)                                                    \
  X(less, 2, a < b ? 1.0 : 0.0)                                               \
  X(at_most, 2, a <= b ? 1.0 : 0.0)                                           \
  X(equal, 2, a == b ? 1.0 : 0.0)                                             \
  X(unequal, 2, a != b ? 1.0 : 0.0)                                           \
  X(abs, 1, math::fabs(a))                                                    \
  X(floor, 1, math::floor(a))                                                 \
  X(ceil, 1, math::ceil(a))                                                   \
  X(sqrt, 1, math::sqrt(a))                                                   \
  X(exp, 1, math::exp(a))                                                     \
  X(log, 1, math::log(a))                                                     \
  X(log2, 1, math::log2(a))                                                   \
  X(float32, 1, (double)(float)a)                                             \
  X(next_pow2, 1, next_power_of_two(a))                                       \
  X(select, 3, a != 0 ? b : c)                                                \
  X(check_size, 3, ((b >= 0) & (b <= c)) ? a : kNaN)                          \
  X(check_index, 3, ((b >= 0) & (b <= c) & (b == math::floor(b))) ? a : kNaN) \
  X(check_count, 3, ((b >= 1) & (b <= c) & (b == math::floor(b))) ? a : kNaN)

// Chains of basic operations that the schedule runs as one, with the same rounding. Storing a
// result costs more than computing it. `w` holds constant weights.
#define PIMFAST_FUSED_OPERATIONS(X)                              \
  X(multiply_add, 3, (a * b) + c)                                \
  X(linear1, 2, a + w[0] * b)                                    \
  X(linear2, 3, a + w[0] * b + w[1] * c)                         \
  X(linear3, 4, a + w[0] * b + w[1] * c + w[2] * d)              \
  X(add_product, 3, c + w[0] * (a * b))                          \
  X(multiply_subtract, 3, (a * b) - c)                           \
  X(subtract_max, 3, a - b > c ? a - b : c)                      \
  X(multiply_subtract_max, 4, (a * b) - c > d ? (a * b) - c : d) \
  X(multiply_floor, 2, math::floor(a* b))                        \
  X(multiply_ceil, 2, math::ceil(a* b))                          \
  X(divide_floor, 2, math::floor(a / b))                         \
  X(divide_ceil, 2, math::ceil(a / b))                           \
  X(less_select, 4, a < b ? c : d)                               \
  X(at_most_select, 4, a <= b ? c : d)                           \
  X(equal_select, 4, a == b ? c : d)                             \
  X(add_if_equal, 4, (a == b ? c : 0.0) + d)                     \
  X(add_if_unequal, 4, (a == b ? 0.0 : c) + d)

#define PIMFAST_OPERATIONS(X) PIMFAST_BASIC_OPERATIONS(X) PIMFAST_FUSED_OPERATIONS(X)

namespace pimfast::evaluate {

enum class Opcode : std::uint8_t {
#define X(name, n_operands, value) name,
  PIMFAST_OPERATIONS(X)
#undef X
      lookup,  // (position, table number): the table's entry, with the position clamped
  loop,        // (count): opens a loop, and is its index
  sum,         // (term): closes the innermost loop, and is the sum of the term over its iterations
  options,     // (constant count): opens a loop, and is its index
  least,  // (term): closes it, and is the first index with the least term below infinity, or else 0
  // A recurrence is a loop that carries numbered values from one iteration to the next. Once its
  // closing condition holds, further iterations must not change them.
  recurrence,  // (constant count): opens it, and is its index
  carried,     // (index, value at first, constant number): what the last iteration left
  carry,       // (passed, value, constant number): leaves a value, and is `passed`
  until,       // (condition): closes it, and is the value that was left under the number 0
  // A timeline is a block like a loop. Each instruction in it takes the one before as its first
  // operand, which only keeps them in order. clocks.h has the rules.
  timeline,  // (number of queues): opens it
  rounds,    // (count): opens a loop of alike iterations
  turns,     // (count): opens a loop whose iterations differ, and is its index
  end,       // (last): closes the innermost of these; for a timeline, it is when all work is done
  after,     // (previous, value): the value
  choose,    // (previous, first queue, number of queues, mode): says where the next job goes
  job,       // (previous, time to submit, time in its queues, time of its kernel)
};

inline constexpr std::size_t kArithmeticOpcodes = static_cast<std::size_t>(Opcode::lookup);
inline constexpr std::size_t kMaxOperands = 4;
inline constexpr std::size_t kMaxWeights = 3;
inline constexpr double kNaN = __builtin_nan("");

// The functions below are static because each instruction set compiles its own copy.

// How many operands are values. A lookup's table number is not one.
static constexpr std::size_t operand_count(Opcode opcode) {
  switch (opcode) {
#define X(name, n_operands, value) \
  case Opcode::name:               \
    return n_operands;
    PIMFAST_OPERATIONS(X)
#undef X
    case Opcode::after:
      return 2;
    case Opcode::carried:
    case Opcode::carry:
      return 3;
    case Opcode::choose:
    case Opcode::job:
      return 4;
    default:
      return 1;
  }
}

static constexpr bool opens_block(Opcode opcode) {
  return opcode == Opcode::loop || opcode == Opcode::options || opcode == Opcode::recurrence ||
         (opcode >= Opcode::timeline && opcode <= Opcode::turns);
}

static constexpr bool closes_block(Opcode opcode) {
  return opcode == Opcode::sum || opcode == Opcode::least || opcode == Opcode::until ||
         opcode == Opcode::end;
}

// Exported C has the same names.
namespace math {
static inline double fabs(double x) { return __builtin_fabs(x); }
static inline double floor(double x) { return __builtin_floor(x); }
static inline double ceil(double x) { return __builtin_ceil(x); }
static inline double sqrt(double x) { return __builtin_sqrt(x); }
static inline double exp(double x) { return __builtin_exp(x); }
static inline double log(double x) { return __builtin_log(x); }
static inline double log2(double x) { return __builtin_log2(x); }
static inline double pow(double x, double y) { return __builtin_pow(x, y); }
}  // namespace math

static inline double next_power_of_two(double x) {
  constexpr std::uint64_t kFraction = (std::uint64_t{1} << 52) - 1;
  const auto bits = __builtin_bit_cast(std::uint64_t, x < 1 ? 1.0 : x);
  const auto power = __builtin_bit_cast(double, (bits + kFraction) & ~kFraction);
  return x == x ? power : x;
}

[[gnu::always_inline]] static inline double compute(Opcode opcode, double a, double b, double c,
                                                    double d, const double* w) {
  switch (opcode) {
#define X(name, n_operands, value) \
  case Opcode::name:               \
    return value;
    PIMFAST_OPERATIONS(X)
#undef X
    default:
      return kNaN;
  }
}

static inline double table_entry(const double* table, std::size_t size, double position) {
  const auto last = static_cast<double>(size - 1);
  return table[static_cast<int>(position > 0 ? (position < last ? position : last) : 0)];
}

}  // namespace pimfast::evaluate
