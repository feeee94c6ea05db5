// pipeline N_RANKS N_VALUES N_BATCHES: sums batches of ones, with every rank at its own pace.
#include <atomic>
#include <dpu>
#include <numeric>

using Rows = std::vector<std::vector<uint64_t>>;

int main(int, char** argv) {
  auto system = dpu::DpuSet::allocateRanks(std::stoi(argv[1]));
  system.load("build/kernel/sum");
  const size_t n_dpus = system.dpus().size(), n_batches = std::stoul(argv[3]);
  const std::vector<uint64_t> n_values{(std::stoul(argv[2]) + n_dpus - 1) / n_dpus};
  const Rows batch(n_dpus, std::vector<uint64_t>(n_values[0], 1));
  system.copy("n_values", n_values);

  auto queue = system.async();
  for (size_t i = 0; i < n_batches; ++i) {
    queue.copy(DPU_MRAM_HEAP_POINTER_NAME, batch);
    queue.exec();
  }
  std::atomic<uint64_t> total{0};
  queue.call([&](dpu::DpuSet& rank, unsigned) {
    Rows sums(rank.dpus().size(), std::vector<uint64_t>(3));
    rank.copy(sums, "sums");
    for (const auto& row : sums) total += std::accumulate(row.begin(), row.end(), uint64_t{0});
  });
  queue.sync();
  return total == n_batches * n_dpus * n_values[0] ? 0 : 1;
}
