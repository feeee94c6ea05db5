// Which DPUs and ranks take part in a call.
#pragma once

#include "calls.hpp"

namespace pimfast {

// Each of these fills in the counts of `call` from its set.
void count_members(Call& call);
void count_prepared(Call& call);
// Also sums the payload, since blocks may fall short of the length.
void count_blocks(Call& call, const get_block_t& blocks);

// Starts afresh on the ranks of a new allocation. Returns whether they are hardware.
bool note_allocation(dpu_set_t set);
void set_prepared(dpu_set_t set, bool is_prepared);
const char* memory_of(dpu_set_t set, Target target);

}  // namespace pimfast
