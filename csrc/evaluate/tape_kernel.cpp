// Built for AVX2 and for AVX-512. Like kernels.cpp, it shares no inline function with other files.
#include <immintrin.h>

#include "evaluate/tape.hpp"

namespace pimfast::evaluate {
namespace {

#ifdef __AVX512F__
constexpr std::size_t kWidth = 8;
#else
constexpr std::size_t kWidth = 4;
#endif
constexpr std::size_t kVectors = 8, kRows = kWidth * kVectors, kLineB = 64;
constexpr std::size_t kRowsAhead = 256;

using Reals = double __attribute__((vector_size(8 * kWidth)));
using Integers = std::int64_t __attribute__((vector_size(8 * kWidth)));

#define PIMFAST_EACH_VECTOR _Pragma("GCC unroll 8") for (std::size_t k = 0; k < kVectors; ++k)

template <typename Vector, typename Element>
[[gnu::always_inline]] inline Vector load(const Element* tile, std::size_t k) {
  Vector vector;
  __builtin_memcpy(&vector, tile + k * kWidth, sizeof vector);
  return vector;
}

[[gnu::always_inline]] inline void store(Reals vector, double* tile, std::size_t k) {
  __builtin_memcpy(tile + k * kWidth, &vector, sizeof vector);
}

// What the table of operations calls, for whole vectors.
namespace math {

#ifdef __AVX512F__
Reals floor(Reals x) { return _mm512_mask_floor_pd(x, 0xFF, x); }
Reals ceil(Reals x) { return _mm512_mask_ceil_pd(x, 0xFF, x); }
Reals widened(const std::int32_t* x) { return _mm512_maskz_cvtepi32_pd(0xFF, load<__m256i>(x, 0)); }
#else
Reals floor(Reals x) { return _mm256_floor_pd(x); }
Reals ceil(Reals x) { return _mm256_ceil_pd(x); }
Reals widened(const std::int32_t* x) { return _mm256_cvtepi32_pd(load<__m128i>(x, 0)); }
#endif
Reals fabs(Reals x) {
  return __builtin_bit_cast(Reals, __builtin_bit_cast(Integers, x) & INT64_MAX);
}

using evaluate::math::exp, evaluate::math::log, evaluate::math::log2, evaluate::math::pow;
using evaluate::math::sqrt;

}  // namespace math

template <Opcode kOpcode, typename Vector>
[[gnu::always_inline]] inline Vector compute_vector([[maybe_unused]] Vector a,
                                                    [[maybe_unused]] Vector b,
                                                    [[maybe_unused]] Vector c,
                                                    [[maybe_unused]] Vector d,
                                                    [[maybe_unused]] const double* w) {
#define X(name, n_operands, value) \
  if constexpr (kOpcode == Opcode::name && !is_slow(kOpcode)) return value;
  PIMFAST_OPERATIONS(X)
#undef X
  return a;
}

[[gnu::noinline]] void run_slowly(Opcode opcode, const TapeStep& step) {
  for (std::size_t lane = 0; lane < kRows; ++lane) {
    step.out[lane] =
        compute(opcode, step.operands[0][lane], step.operands[1][lane], 0, 0, step.weights);
  }
}

template <Opcode kOpcode, std::size_t kInRegisters>
[[gnu::always_inline]] inline void run_step(const TapeStep& step, Reals* registers) {
  if constexpr (kInRegisters != kNoOperand &&
                (is_slow(kOpcode) || kInRegisters >= operand_count(kOpcode))) {
    __builtin_unreachable();
  } else if constexpr (is_slow(kOpcode)) {
    run_slowly(kOpcode, step);
    PIMFAST_EACH_VECTOR registers[k] = load<Reals>(step.out, k);
  } else {
    const double w[kMaxWeights] = {step.weights[0], step.weights[1], step.weights[2]};
    const double *a = step.operands[0], *b = step.operands[1];
    const double *c = step.operands[2], *d = step.operands[3];
    PIMFAST_EACH_VECTOR {
      registers[k] =
          compute_vector<kOpcode>(kInRegisters == 0 ? registers[k] : load<Reals>(a, k),
                                  kInRegisters == 1 ? registers[k] : load<Reals>(b, k),
                                  kInRegisters == 2 ? registers[k] : load<Reals>(c, k),
                                  kInRegisters == 3 ? registers[k] : load<Reals>(d, k), w);
    }
  }
}

// Fetches a later tile of each wide column, a little with each step. More at once would stall.
class Prefetcher {
 public:
  Prefetcher(const Tape& tape, const double* out) {
    for (std::size_t offset = 0; offset < kRows * sizeof(double); offset += kLineB) {
      add(out, offset);
      for (std::size_t n = 0; n < tape.n_inputs; ++n) {
        if (tape.inputs[n].holds != TapeInput::Holds::int32) add(tape.inputs[n].data, offset);
      }
    }
    lines_[n_lines_] = lines_[0];
  }

  [[gnu::always_inline]] void fetch(std::size_t& next, std::size_t row) const {
    if (next >= n_lines_) return;
    __builtin_prefetch(reinterpret_cast<const char*>(lines_[next++] + row * sizeof(double)));
    __builtin_prefetch(reinterpret_cast<const char*>(lines_[next++] + row * sizeof(double)));
  }

 private:
  static constexpr std::size_t kMostLines = 128;

  void add(const void* column, std::size_t offset) {
    if (n_lines_ == kMostLines) return;
    lines_[n_lines_++] =
        reinterpret_cast<std::uintptr_t>(column) + kRowsAhead * sizeof(double) + offset;
  }

  std::uintptr_t lines_[kMostLines + 1];
  std::size_t n_lines_ = 0;
};

// The sign bits of `faults` tell of integers outside their range.
[[gnu::always_inline]] inline void load_input(const TapeInput& input, std::size_t row,
                                              Integers& faults) {
  double* tile = input.tile;
  if (input.holds == TapeInput::Holds::int32) {
    const auto* values = static_cast<const std::int32_t*>(input.data) + row;
    PIMFAST_EACH_VECTOR store(math::widened(values + k * kWidth), tile, k);
    return;
  }
  const auto* values = static_cast<const std::int64_t*>(input.data) + row;
  if (input.holds == TapeInput::Holds::float64) {
    PIMFAST_EACH_VECTOR store(load<Reals>(values, k), tile, k);
    return;
  }
  using Bits = std::uint64_t __attribute__((vector_size(8 * kWidth)));
  const auto least = static_cast<std::uint64_t>(input.least);
  const auto greatest = static_cast<std::uint64_t>(input.greatest);
  PIMFAST_EACH_VECTOR {
    const auto bits = load<Bits>(values, k);
    faults |= __builtin_bit_cast(Integers, (bits - least) | (greatest - bits));
    // kernels.cpp explains this conversion.
    store(__builtin_bit_cast(Reals, bits | __builtin_bit_cast(std::uint64_t, 0x1p52)) - 0x1p52,
          tile, k);
  }
}

}  // namespace

bool PIMFAST_RUN_TAPE(const Tape& tape, std::size_t n_lanes, double* out, std::size_t out_stride) {
  const TapeStep* const end = tape.steps + tape.n_steps;
  const Prefetcher prefetcher(tape, out);
  Integers faults = {};
  for (std::size_t row = 0; row < n_lanes; row += kRows) {
    for (std::size_t n = 0; n < tape.n_inputs; ++n) load_input(tape.inputs[n], row, faults);
    Reals registers[kVectors] = {};
    std::size_t next_line = 0;
    for (const TapeStep* step = tape.steps; step != end; ++step) {
      prefetcher.fetch(next_line, row);
      switch (step->variant) {
#define PIMFAST_VARIANT(name, in_registers)                 \
  case variant_of(Opcode::name, in_registers):              \
    run_step<Opcode::name, in_registers>(*step, registers); \
    break;
#define X(name, ...)       \
  PIMFAST_VARIANT(name, 0) \
  PIMFAST_VARIANT(name, 1) \
  PIMFAST_VARIANT(name, 2) PIMFAST_VARIANT(name, 3) PIMFAST_VARIANT(name, kNoOperand)
        PIMFAST_OPERATIONS(X)
#undef X
        default:
          __builtin_unreachable();
      }
      if (double* tile = step->out) {
        PIMFAST_EACH_VECTOR store(registers[k], tile, k);
      }
    }
    for (std::size_t n = 0; n < tape.n_outputs; ++n) {
      double* target = out + n * out_stride + row;
      const double* tile = tape.outputs[n];
      PIMFAST_EACH_VECTOR store(load<Reals>(tile, k), target, k);
    }
  }
  std::int64_t any_fault = 0;
  for (std::size_t lane = 0; lane < kWidth; ++lane) any_fault |= faults[lane];
  return any_fault >= 0;
}

}  // namespace pimfast::evaluate
