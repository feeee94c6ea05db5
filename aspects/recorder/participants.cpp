#include "participants.hpp"

#include <algorithm>
#include <atomic>
#include <utility>
#include <vector>

#include "log.hpp"
#include "pages.hpp"
#include "sdk.hpp"

namespace pimfast {
namespace {

// The low bits of a rank's id number it. The bits above give the kind of back end.
constexpr uint32_t kMaxRanks = 1 << 12;
constexpr uint32_t kIramBit = 1u << 31, kMramBit = 1u << 27;

struct Prepared {
  std::atomic<uint64_t> bits;  // One for each DPU.
  std::atomic<const void*> first_buffer;
  std::atomic<bool> has_other_buffers;
};

struct RankState {
  // A blocking callback has buffers of its own.
  Prepared by_application, by_callback;
  uint32_t first_dpu_index, queue;
  // Whether the main thread has queued work here, and not waited for it since.
  bool is_busy;

  Prepared& prepared() {
    return current_callback && current_callback->blocking ? by_callback : by_application;
  }
};

RankState rank_states[kMaxRanks];
std::atomic<uint32_t> n_allocated_ranks;
uint32_t n_busy_ranks;

uint32_t number_of(dpu_rank_t* rank) { return SDK(dpu_get_rank_id)(rank) % kMaxRanks; }
RankState& state_of(dpu_rank_t* rank) { return rank_states[number_of(rank)]; }

uint64_t bit_of(dpu_t* dpu) {
  const dpu_id_t id = SDK(dpu_get_id)(dpu);
  return uint64_t{1} << ((id >> 8 & 7) * 8 + (id & 7));
}

bool is_usable(const dpu_set_t& set) {
  if (set.kind == DPU_SET_DPU) return set.dpu;
  return set.kind == DPU_SET_RANKS && set.list.nr_ranks > 0 && set.list.ranks;
}

// Calls `visit` with each rank and the part of the set that lies in it.
template <class Visit>
void for_each_rank(const dpu_set_t& set, Visit visit) {
  if (set.kind == DPU_SET_DPU) return visit(SDK(dpu_get_rank)(set.dpu), set);
  dpu_set_t part = set;
  part.list.nr_ranks = 1;
  for (; part.list.ranks < set.list.ranks + set.list.nr_ranks; ++part.list.ranks) {
    visit(*part.list.ranks, part);
  }
}

uint32_t size_of(const dpu_set_t& set) {
  uint32_t n_dpus = 0;
  SDK(dpu_get_nr_dpus)(set, &n_dpus);
  return n_dpus;
}

uint64_t bits_of(dpu_set_t part) {
  if (part.kind == DPU_SET_DPU) return bit_of(part.dpu);
  uint64_t bits = 0;
  for (auto dpus = SDK(dpu_set_dpu_iterator_from)(&part); dpus.has_next;
       SDK(dpu_set_dpu_iterator_next)(&dpus)) {
    bits |= bit_of(dpus.next.dpu);
  }
  return bits;
}

void add_rank(Call& call, dpu_rank_t* rank, uint32_t n_dpus) {
  if (n_dpus == 0) return;
  if (call.n_ranks++ == 0) {
    call.first_rank = number_of(rank);
    call.queue = state_of(rank).queue;
  }
  call.n_dpus += n_dpus;
}

}  // namespace

void count_members(Call& call) {
  if (!is_usable(call.set)) return;
  for_each_rank(call.set,
                [&](dpu_rank_t* rank, dpu_set_t part) { add_rank(call, rank, size_of(part)); });
}

void count_prepared(Call& call) {
  if (!is_usable(call.set)) return;
  for_each_rank(call.set, [&](dpu_rank_t* rank, dpu_set_t part) {
    const uint64_t members = part.kind == DPU_SET_DPU ? bit_of(part.dpu) : UINT64_MAX;
    add_rank(call, rank, __builtin_popcountll(state_of(rank).prepared().bits & members));
  });
}

void count_first_rank(Call& call) {
  if (!is_usable(call.set) || call.set.kind != DPU_SET_RANKS) return;
  call.n_dpus = call.n_ranks = 0;
  call.set.list.nr_ranks = 1;
  count_members(call);
}

void count_with_data(Call& call, const std::vector<uint64_t>& bytes_by_dpu) {
  call.n_dpus = call.n_ranks = call.total_payload_B = 0;
  for_each_rank(call.set, [&](dpu_rank_t* rank, dpu_set_t part) {
    uint32_t n_with_data = 0;
    for (uint32_t dpu = 0, n_dpus = size_of(part); dpu < n_dpus; ++dpu) {
      const uint64_t bytes = bytes_by_dpu[state_of(rank).first_dpu_index + dpu];
      n_with_data += bytes > 0;
      call.total_payload_B += std::min(bytes, call.dpu_payload_B);
    }
    add_rank(call, rank, n_with_data);
  });
}

uint32_t end_of_dpu_indices(dpu_set_t set) {
  uint32_t end = 0;
  for_each_rank(set, [&](dpu_rank_t* rank, dpu_set_t part) {
    end = std::max(end, state_of(rank).first_dpu_index + size_of(part));
  });
  return end;
}

bool note_allocation(dpu_set_t set) {
  uint32_t n_dpus = 0;
  bool is_hardware = true;
  for_each_rank(set, [&](dpu_rank_t* rank, dpu_set_t part) {
    RankState& state = state_of(rank);
    state.by_application.bits = state.by_callback.bits = 0;
    state.queue = n_allocated_ranks++;
    state.first_dpu_index = n_dpus;
    n_dpus += size_of(part);
    is_hardware &= SDK(dpu_get_rank_id)(rank) / kMaxRanks == HW;
  });
  return is_hardware;
}

void note_release(uint32_t n_ranks) { n_allocated_ranks -= n_ranks; }

// Only the main thread's calls come in the same order in every run, so only they are followed.
void note_submission(Call& call) {
  if (current_callback) call.order = current_callback->is_single ? "inline_barrier" : "inline";
  call.may_overlap = call.asynchronous || current_callback || call.kind == Call::CALLBACK;
  if (!on_main_thread() || current_callback || !is_usable(call.set)) return;
  call.may_overlap |= n_busy_ranks > 0;
  const bool waits = !call.asynchronous && strcmp(call.order, "fifo") == 0;
  if (!call.may_overlap || (!waits && !call.asynchronous)) return;
  for_each_rank(call.set, [&](dpu_rank_t* rank, dpu_set_t) {
    n_busy_ranks += call.asynchronous - std::exchange(state_of(rank).is_busy, call.asynchronous);
  });
}

void set_prepared(dpu_set_t set, const void* buffer) {
  if (!is_usable(set)) return;
  for_each_rank(set, [&](dpu_rank_t* rank, dpu_set_t part) {
    Prepared& prepared = state_of(rank).prepared();
    if (!buffer) {
      prepared.bits &= part.kind == DPU_SET_DPU ? ~bit_of(part.dpu) : 0;
    } else if (prepared.bits.fetch_or(bits_of(part)) == 0 || part.kind != DPU_SET_DPU) {
      prepared.first_buffer = buffer;
      prepared.has_other_buffers = false;
    } else if (buffer != prepared.first_buffer) {
      prepared.has_other_buffers = true;
    }
  });
}

void describe_buffers(Call& call, dpu_xfer_t direction) {
  if (call.n_dpus == 0) return;
  const void* common = nullptr;
  bool is_shared = true;
  uint32_t n_untouched = 0;
  for_each_rank(call.set, [&](dpu_rank_t* rank, dpu_set_t) {
    const Prepared& prepared = state_of(rank).prepared();
    if (prepared.bits == 0) return;
    if (!common) common = prepared.first_buffer;
    is_shared &= !prepared.has_other_buffers && prepared.first_buffer == common;
    if (direction == DPU_XFER_FROM_DPU) {
      n_untouched += is_untouched(prepared.first_buffer, call.dpu_payload_B);
    }
  });
  if (direction == DPU_XFER_FROM_DPU) call.first_touch = 2 * n_untouched > call.n_ranks;
  if (direction == DPU_XFER_TO_DPU && call.n_dpus > 1) call.shared_buffer = is_shared;
}

void locate(Call& call, Target target) {
  dpu_set_t set = call.set;
  dpu_symbol_t symbol{target.address, 0};
  if (target.name && is_usable(set)) {
    dpu_program_t* program = SDK(dpu_get_program)(SDK(dpu_set_dpu_iterator_from)(&set).next.dpu);
    if (program) SDK(dpu_get_symbol)(program, target.name, &symbol);
  }
  call.memory = symbol.address & kIramBit ? "IRAM" : symbol.address & kMramBit ? "MRAM" : "WRAM";
  call.offset_B = uint64_t{symbol.address & ~(kIramBit | kMramBit)} + target.offset_B;
}

}  // namespace pimfast
