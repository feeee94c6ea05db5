// The machine, and handing out its ranks.
#include <algorithm>
#include <cerrno>
#include <list>
#include <sstream>

#include "errors.hpp"
#include "rank.hpp"

using namespace pimfast::simulator;

namespace {

constexpr size_t kDefaultRanks = 40;

struct Machine {
  // $PIMFAST_MACHINE lists the working DPUs of each rank, such as "64 64 63".
  Machine() {
    const char* description = getenv("PIMFAST_MACHINE");
    std::istringstream counts(description ? description : "");
    for (unsigned count; counts >> count;) {
      free_dpus.push_back(std::min<unsigned>(count, DPUS_PER_RANK));
    }
    if (free_dpus.empty()) free_dpus.assign(kDefaultRanks, DPUS_PER_RANK);
    working_dpus = free_dpus;
  }

  std::mutex mutex;
  std::vector<unsigned> working_dpus, free_dpus;  // Per rank. An allocated rank has none free.
  std::list<std::vector<dpu_rank_t*>> allocations;
};

// Never destroyed: a program may exit while jobs run.
Machine& machine() {
  static Machine& instance = *new Machine;
  return instance;
}

struct Share {
  uint32_t rank_id;
  unsigned n_dpus;
};

dpu_error_t create_ranks(const std::vector<Share>& shares, const Profile& profile, dpu_set_t& set) {
  std::vector<std::unique_ptr<dpu_rank_t>> ranks;
  uint32_t first_index = 0;
  for (const auto [id, n_dpus] : shares) {
    ranks.push_back(std::make_unique<dpu_rank_t>(id, n_dpus, first_index, profile));
    if (ranks.back()->memory < 0) {
      return fail(DPU_ERR_SYSTEM, "cannot create the memory of a rank: %s", strerror(errno));
    }
    first_index += n_dpus;
  }
  auto& allocation = machine().allocations.emplace_back();
  for (auto& rank : ranks) {
    machine().free_dpus[rank->id] = 0;
    allocation.push_back(rank.release());
  }
  memset(&set, 0, sizeof set);
  set.list = {static_cast<uint32_t>(allocation.size()), allocation.data()};
  return DPU_OK;
}

// Takes free ranks, in order, until either limit is reached. DPU_ALLOCATE_ALL is no limit.
dpu_error_t allocate(uint32_t max_dpus, uint32_t max_ranks, const char* options, dpu_set_t& set) {
  Profile profile;
  if (const dpu_error_t error = read_profile(options, profile)) return error;
  const std::lock_guard lock(machine().mutex);
  const std::vector<unsigned>& free_dpus = machine().free_dpus;
  std::vector<Share> shares;
  uint32_t n_dpus = 0;
  for (uint32_t id = 0; id < free_dpus.size() && shares.size() < max_ranks; ++id) {
    const unsigned taken = std::min(free_dpus[id], max_dpus - n_dpus);
    if (taken > 0) shares.push_back({id, taken});
    n_dpus += taken;
  }
  const bool wants_all = std::min(max_dpus, max_ranks) == DPU_ALLOCATE_ALL;
  if (shares.empty() || !(wants_all || n_dpus == max_dpus || shares.size() == max_ranks)) {
    return DPU_ERR_ALLOCATION;
  }
  if (!profile.max_blocks_per_dpu) profile.max_blocks_per_dpu = n_dpus;
  return create_ranks(shares, profile, set);
}

}  // namespace

dpu_error_t dpu_alloc(uint32_t n_dpus, const char* profile, dpu_set_t* set) {
  return allocate(n_dpus, DPU_ALLOCATE_ALL, profile, *set);
}

dpu_error_t dpu_alloc_ranks(uint32_t n_ranks, const char* profile, dpu_set_t* set) {
  return allocate(DPU_ALLOCATE_ALL, n_ranks, profile, *set);
}

dpu_error_t dpu_free(dpu_set_t set) {
  std::unique_lock lock(machine().mutex);
  const auto allocation = std::ranges::find_if(machine().allocations, [&](const auto& ranks) {
    return set.kind == DPU_SET_RANKS && set.list.ranks == ranks.data() &&
           set.list.nr_ranks == ranks.size();
  });
  if (allocation == machine().allocations.end()) return DPU_ERR_INVALID_DPU_SET;
  const std::vector<dpu_rank_t*> ranks = std::move(*allocation);
  machine().allocations.erase(allocation);
  lock.unlock();  // The jobs that remain may allocate.
  dpu_sync(set);
  lock.lock();
  for (dpu_rank_t* rank : ranks) {
    machine().free_dpus[rank->id] = machine().working_dpus[rank->id];
    delete rank;
  }
  return DPU_OK;
}
