// The SDK has a built-in for each DPU instruction. These are the ones that C has no operator for:
// byte products, bit counts and byte comparison. A kernel that uses another is refused.
#pragma once

#include <stdint.h>

// The unsigned or signed, low or high byte of a register's lower half.
#define PIMFAST_ul(word) ((uint8_t)(word))
#define PIMFAST_uh(word) ((uint8_t)((word) >> 8))
#define PIMFAST_sl(word) ((int8_t)(word))
#define PIMFAST_sh(word) ((int8_t)((word) >> 8))

#define __builtin_mul_ul_ul_rrr(to, a, b) ((to) = PIMFAST_ul(a) * PIMFAST_ul(b))
#define __builtin_mul_ul_uh_rrr(to, a, b) ((to) = PIMFAST_ul(a) * PIMFAST_uh(b))
#define __builtin_mul_uh_ul_rrr(to, a, b) ((to) = PIMFAST_uh(a) * PIMFAST_ul(b))
#define __builtin_mul_uh_uh_rrr(to, a, b) ((to) = PIMFAST_uh(a) * PIMFAST_uh(b))
#define __builtin_mul_sl_ul_rrr(to, a, b) ((to) = PIMFAST_sl(a) * PIMFAST_ul(b))
#define __builtin_mul_sl_uh_rrr(to, a, b) ((to) = PIMFAST_sl(a) * PIMFAST_uh(b))
#define __builtin_mul_sh_ul_rrr(to, a, b) ((to) = PIMFAST_sh(a) * PIMFAST_ul(b))
#define __builtin_mul_sh_uh_rrr(to, a, b) ((to) = PIMFAST_sh(a) * PIMFAST_uh(b))
#define __builtin_mul_sl_sl_rrr(to, a, b) ((to) = PIMFAST_sl(a) * PIMFAST_sl(b))
#define __builtin_mul_sl_sh_rrr(to, a, b) ((to) = PIMFAST_sl(a) * PIMFAST_sh(b))
#define __builtin_mul_sh_sl_rrr(to, a, b) ((to) = PIMFAST_sh(a) * PIMFAST_sl(b))
#define __builtin_mul_sh_sh_rrr(to, a, b) ((to) = PIMFAST_sh(a) * PIMFAST_sh(b))

static inline unsigned pimfast_leading_zeros(uint32_t word) {
  return word ? __builtin_clz(word) : 32;
}

// Each byte of the result is 1 where the operands agree, and else 0.
static inline uint32_t pimfast_equal_bytes(uint32_t a, uint32_t b) {
  uint32_t equal = 0;
  for (int shift = 0; shift < 32; shift += 8) equal |= !PIMFAST_ul((a ^ b) >> shift) << shift;
  return equal;
}

#define __builtin_cao_rr(to, a) ((to) = __builtin_popcount(a))
#define __builtin_clz_rr(to, a) ((to) = pimfast_leading_zeros(a))
#define __builtin_clo_rr(to, a) ((to) = pimfast_leading_zeros(~(a)))
#define __builtin_cmpb4_rrr(to, a, b) ((to) = pimfast_equal_bytes(a, b))
