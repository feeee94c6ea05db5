// Which DPUs and ranks take part in a call.
#pragma once

#include <vector>

#include "calls.hpp"

namespace pimfast {

// Each of these fills in the counts of `call` from its set.
void count_members(Call& call);
void count_prepared(Call& call);
void count_first_rank(Call& call);
// Counts the DPUs that have data, and sums it. `bytes_by_dpu` goes by their index in the
// allocation.
void count_with_data(Call& call, const std::vector<uint64_t>& bytes_by_dpu);
// One more than the highest of those indices.
uint32_t end_of_dpu_indices(dpu_set_t set);

// Starts afresh on the ranks of a new allocation. Returns whether they are hardware.
bool note_allocation(dpu_set_t set);
void note_release(uint32_t n_ranks);
// Decides whether the call may overlap others, from the work that is outstanding.
void note_submission(Call& call);
// A null `buffer` takes the set's DPUs out of the next push.
void set_prepared(dpu_set_t set, const void* buffer);
// Fills in what the prepared buffers tell: whether they are one, or were never written to.
void describe_buffers(Call& call, dpu_xfer_t direction);
// Fills in the memory of a transfer, and its offset there.
void locate(Call& call, Target target);

}  // namespace pimfast
