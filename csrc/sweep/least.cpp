#include "sweep/least.hpp"

#include <string_view>

namespace pimfast::sweep {
namespace {

using TwoLanes = double __attribute__((vector_size(16)));
using FourLanes = double __attribute__((vector_size(32)));
using EightLanes = double __attribute__((vector_size(64)));

template <typename Vector>
[[gnu::always_inline]] inline double least_of(const double* values, std::size_t n) {
  constexpr std::size_t kWidth = sizeof(Vector) / sizeof(double);
  constexpr std::size_t kChains = 4;  // Independent minima hide each other's latency.
  Vector chains[kChains];
  for (Vector& chain : chains) chain = Vector{} + __builtin_inf();
  std::size_t next = 0;
  while (next + kChains * kWidth <= n) {
    for (Vector& chain : chains) {
      Vector loaded;
      __builtin_memcpy(&loaded, values + next, sizeof loaded);
      chain = loaded < chain ? loaded : chain;
      next += kWidth;
    }
  }
  Vector lanes = chains[0];
  for (const Vector& chain : chains) lanes = chain < lanes ? chain : lanes;
  double least = lanes[0];
  for (std::size_t k = 1; k < kWidth; ++k) least = lanes[k] < least ? lanes[k] : least;
  for (; next < n; ++next) least = values[next] < least ? values[next] : least;
  return least;
}

double least_baseline(const double* values, std::size_t n) { return least_of<TwoLanes>(values, n); }

#ifdef __x86_64__
[[gnu::target("avx2")]] double least_avx2(const double* values, std::size_t n) {
  return least_of<FourLanes>(values, n);
}

[[gnu::target("avx512f")]] double least_avx512(const double* values, std::size_t n) {
  return least_of<EightLanes>(values, n);
}
#endif

}  // namespace

Least least_for([[maybe_unused]] const evaluate::Kernels& kernels) {
#ifdef __x86_64__
  if (std::string_view(kernels.name) == "avx512") return least_avx512;
  if (std::string_view(kernels.name) == "avx2") return least_avx2;
#endif
  return least_baseline;
}

}  // namespace pimfast::sweep
