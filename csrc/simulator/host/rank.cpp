#include "rank.hpp"

#include <sys/mman.h>

#include <algorithm>

using namespace pimfast::simulator;

namespace {

// A sparse file: only the pages that are touched take memory.
Descriptor create_memory() {
  Descriptor file(memfd_create("dpu-rank", MFD_CLOEXEC));
  return ftruncate(file, off_t{DPUS_PER_RANK} * SLOT_BYTES) == 0 ? std::move(file) : Descriptor();
}

}  // namespace

dpu_rank_t::dpu_rank_t(uint32_t id, unsigned n_dpus, uint32_t first_index, const Profile& profile)
    : id(id),
      n_dpus(n_dpus),
      first_index(first_index),
      profile(profile),
      memory(create_memory()),
      jobs(profile.jobs_per_rank) {
  for (unsigned position = 0; position < dpus.size(); ++position) dpus[position] = {this, position};
}

namespace pimfast::simulator {

Ranks ranks_of(const dpu_set_t& set) {
  if (set.kind == DPU_SET_DPU) return {&set.dpu->rank, 1};
  return {set.list.ranks, set.list.nr_ranks};
}

Dpus dpus_of(const dpu_set_t& set, dpu_rank_t& rank) {
  return set.kind == DPU_SET_DPU ? Dpus(set.dpu, 1) : Dpus(rank.dpus.data(), rank.n_dpus);
}

dpu_error_t check_set(const dpu_set_t& set) {
  if (set.kind == DPU_SET_RANKS && set.list.nr_ranks > 0 && set.list.ranks) return DPU_OK;
  if (set.kind != DPU_SET_DPU || !set.dpu) return DPU_ERR_INVALID_DPU_SET;
  return set.dpu->enabled() ? DPU_OK : DPU_ERR_DPU_DISABLED;
}

bool is_held(const dpu_rank_t& rank) { return std::ranges::count(held_ranks, &rank) > 0; }

dpu_error_t submit(const dpu_set_t& set, bool asynchronous,
                   const std::function<Job(dpu_rank_t&, Dpus)>& make_job) {
  if (const dpu_error_t error = check_set(set)) return error;
  dpu_error_t first_error = DPU_OK;
  const auto keep = [&](dpu_error_t error) { first_error = first_error ? first_error : error; };
  for (dpu_rank_t* rank : ranks_of(set)) {
    Job job = make_job(*rank, dpus_of(set, *rank));
    if (is_held(*rank)) {
      keep(job.run());
    } else {
      keep(rank->jobs.error());
      rank->jobs.push(std::move(job));
    }
  }
  if (asynchronous) return first_error;
  for (dpu_rank_t* rank : ranks_of(set)) {
    if (is_held(*rank)) continue;
    keep(rank->jobs.wait());
    rank->jobs.clear_error();
  }
  return static_cast<dpu_error_t>(first_error & ~DPU_ERR_ASYNC_JOBS);
}

}  // namespace pimfast::simulator
