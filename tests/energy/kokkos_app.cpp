// Arguments: the number of values, and of steps. A step takes 2 ms or a little more.
#include <Kokkos_Core.hpp>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>

int main(int argc, char** argv) {
  const Kokkos::ScopeGuard guard(argc, argv);
  const int n = atoi(argv[1]), n_steps = atoi(argv[2]);
  const Kokkos::View<double*> x("x", n), y("y", n);
  Kokkos::deep_copy(x, 1.0);
  Kokkos::deep_copy(y, x);
  if (const char* busy = getenv("MOCK_NVML_BUSY")) fclose(fopen(busy, "w"));

  const auto step = [=](int i) {
    if (i == 0) std::this_thread::sleep_for(std::chrono::milliseconds(2));
    y(i) += x(i);
  };
  const auto add = [=](int i, double& sum) { sum += y(i); };
  const auto count = [=](int, int& sum, bool) { ++sum; };
  double total = 0;

  Kokkos::Profiling::pushRegion("solve");
  Kokkos::Profiling::pushRegion("all steps");
  for (int turn = 0; turn < n_steps; ++turn) Kokkos::parallel_for("step", n, step);
  Kokkos::Profiling::popRegion();
  Kokkos::parallel_reduce("sum | 100%", n, add, total);
  Kokkos::Profiling::popRegion();
  Kokkos::parallel_scan(n, count);
  printf("%g\n", total);
}
