#include "calls.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <set>
#include <utility>

#include "host_clock.hpp"
#include "images.hpp"
#include "pages.hpp"
#include "participants.hpp"
#include "regions.hpp"
#include "scatter_gather.hpp"
#include "sdk.hpp"
#include "sites.hpp"

namespace pimfast {
namespace {

// The SDK calls itself, and a woven call also passes the preloaded library.
thread_local bool in_call = false;
// The processor time that this thread has spent in calls from callbacks, negated during one.
thread_local uint64_t nested_calls_ns = 0;

// Tells whether any rank may still work on an asynchronous call once this call has returned.
bool leaves_work(const Call& call) {
  static std::atomic<uint64_t> busy_ranks;
  uint64_t own = 0;
  for (uint32_t n = 0; n < call.n_ranks; ++n) own |= uint64_t{1} << (call.queue + n) % 64;
  if (call.kind == Call::RELEASE) own = UINT64_MAX;
  return (call.asynchronous ? busy_ranks |= own : busy_ranks &= ~own) != 0;
}

// `describe` fills in the arguments. It runs before the clock starts.
template <class Describe>
Call begin(Call::Kind kind, Site site, const char* name, dpu_set_t set, Describe describe) {
  Call call;
  if (in_call || !is_recording()) return call;
  if (is_within_sdk(site)) {
    note_lack("bypassing", "");
    return call;
  }
  in_call = true;
  if (current_callback) {
    nested_calls_ns -= thread_time_ns();
  } else {
    call.host_ns = end_gap_ns();
  }
  call.kind = kind;
  call.site = site;
  call.site.callers = callers_on_stack();
  call.name = name;
  call.set = set;
  describe(call);
  if (kind != Call::ALLOCATION) note_submission(call);
  call.start_ns = now_ns();
  return call;
}

// `count` finds the DPUs that take part.
template <class Count>
Call begin_transfer(Site site, const char* name, dpu_set_t set, Target target, size_t length,
                    bool asynchronous, Count count) {
  return begin(Call::TRANSFER, site, name, set, [&](Call& call) {
    locate(call, target);
    call.dpu_payload_B = length;
    call.asynchronous = asynchronous;
    count(call);
    if (call.total_payload_B == 0) call.total_payload_B = length * call.n_dpus;
  });
}

const char* push_name(dpu_xfer_t direction) {
  return direction == DPU_XFER_TO_DPU ? "dpu_push_to_dpu" : "dpu_push_from_dpu";
}

void write_backend(bool is_hardware) {
  static std::atomic<int> last_written = -1;
  if (last_written.exchange(is_hardware) == is_hardware) return;
  (Line() << "[##] pimfast | backend=" << (is_hardware ? "hardware" : "simulator")).write();
}

// A comment, because a call that failed did not do what its arguments say.
void write_failure(const Call& call, dpu_error_t error) {
  Line line;
  line << "# " << call.name << " at " << call.site
       << " failed: " << SDK(dpu_error_to_string)(error);
  line.write();
}

void write_call(const Call& call, uint64_t latency_ns) {
  Line line(call.first_rank, call.n_ranks > 1 || call.kind == Call::ALLOCATION);
  line << "[::] " << call.name;
  if (call.kind == Call::LAUNCH) add_kernel_name(line);
  line << " @ " << call.site << " | n_dpus=" << call.n_dpus << " n_ranks=" << call.n_ranks;
  if (call.kind == Call::COPY) line << " payload_B=" << call.dpu_payload_B;
  if (call.kind == Call::TRANSFER) {
    line << " total_payload_B=" << call.total_payload_B << " dpu_payload_B=" << call.dpu_payload_B;
  }
  if (call.memory) line << " memory=" << call.memory << " offset_B=" << call.offset_B;
  if (call.kind == Call::TRANSFER || call.kind == Call::LAUNCH || call.kind == Call::CALLBACK) {
    line << " b_async=" << call.asynchronous;
  }
  if (call.may_overlap) line << " first_rank=" << call.queue << " order=" << call.order;
  const std::pair<const char*, int64_t> traits[] = {{" iram_image_B=", call.iram_image_B},
                                                    {" wram_image_B=", call.wram_image_B},
                                                    {" shared_buffer=", call.shared_buffer},
                                                    {" first_touch=", call.first_touch}};
  for (const auto& [key, value] : traits) {
    if (value >= 0) line << key << static_cast<uint64_t>(value);
  }
  (line << " | latency_us=").decimal(latency_ns);
  if (call.host_ns >= 0) (line << " host_us=").decimal(call.host_ns);
  if (call.serial >= 0) line << " launch=" << getpid() << ":" << call.serial;
  line.write();
}

// Ranks keep their prepared buffers if a call is refused before its job is queued. A single DPU
// keeps its buffer only if the symbol is not found.
bool forgets_buffers(const dpu_set_t& set, dpu_error_t result) {
  if (set.kind != DPU_SET_DPU) return result == DPU_OK || result == DPU_ERR_INVALID_MRAM_ACCESS;
  return result != DPU_ERR_UNKNOWN_SYMBOL && result != DPU_ERR_NO_PROGRAM_LOADED;
}

// Marks the place at which `pimfast trace` puts the lines that are later written under this id.
std::string reserve_place(const Call& call) {
  static std::atomic<uint64_t> n_places;
  const std::string id = std::to_string(getpid()) + "." + std::to_string(n_places++);
  (Line(call.first_rank, call.n_ranks > 1) << "# callback " << id).write();
  return id;
}

// The blocks of an asynchronous transfer are known only when its jobs have run.
BlockCounter* count_blocks(const Call& call, const get_block_t& blocks) {
  return new BlockCounter(call, blocks,
                          [id = reserve_place(call)](const Call& counted, uint64_t latency_ns) {
                            const CallbackRun place{id, 0, false};
                            const CallbackRun* outer = std::exchange(current_callback, &place);
                            write_call(counted, latency_ns);
                            current_callback = outer;
                          });
}

struct WrappedCallback {
  CallbackFunction function;
  void* context;
  std::string id;
  bool blocking, is_single;
  std::atomic<uint32_t> runs_left;

  static dpu_error_t run(dpu_set_t set, uint32_t rank_index, void* erased) {
    auto* self = static_cast<WrappedCallback*>(erased);
    const CallbackRun here{self->id, rank_index, self->blocking, self->is_single};
    const ApplicationSite unknown_site(nullptr, 0);
    const CallbackRun* outer = std::exchange(current_callback, &here);
    const bool was_in_call = std::exchange(in_call, false);
    const uint64_t start_ns = thread_time_ns() - nested_calls_ns;
    const dpu_error_t result = self->function(set, rank_index, self->context);
    const uint64_t own_ns = thread_time_ns() - nested_calls_ns - start_ns;
    if (is_postprocessed()) (Line() << "# callback_us=").decimal(own_ns).write();
    in_call = was_in_call;
    current_callback = outer;
    if (--self->runs_left == 0) delete self;
    return result;
  }
};

}  // namespace

dpu_error_t Call::finish(dpu_error_t result) {
  if (kind == SKIPPED) return result;
  const uint64_t latency_ns = now_ns() - start_ns;
  if (clears_prepared && forgets_buffers(set, result)) set_prepared(set, nullptr);
  if (kind == ALLOCATION && result == DPU_OK) {
    set = *allocated;
    count_members(*this);
    note_activity();
    write_backend(note_allocation(set));
  }
  if (kind == RELEASE && result == DPU_OK) note_release(n_ranks);
  if (counter && result == DPU_OK) {
    counter->call_returned(latency_ns);
  } else {
    result == DPU_OK ? write_call(*this, latency_ns) : write_failure(*this, result);
  }
  in_call = false;
  if (host_ns < 0) {
    nested_calls_ns += thread_time_ns();
  } else {
    begin_gap(leaves_work(*this));
  }
  return result;
}

Call allocate(Site site, const char* name, const dpu_set_t* allocated) {
  return begin(Call::ALLOCATION, site, name, {}, [&](Call& call) { call.allocated = allocated; });
}

Call on_set(Site site, const char* name, dpu_set_t set) {
  return begin(Call::ON_SET, site, name, set, count_members);
}

Call release(Site site, dpu_set_t set) {
  return begin(Call::RELEASE, site, "dpu_free", set, count_members);
}

Call load(Site site, dpu_set_t set, const char* path, const uint8_t* image, size_t size) {
  return begin(Call::ON_SET, site, "dpu_load", set, [&](Call& call) {
    count_members(call);
    if (set.kind == DPU_SET_DPU) call.order = "bypass";
    const auto sizes = image  ? sizes_of_image({reinterpret_cast<const char*>(image), size})
                       : path ? sizes_of_file(path)
                              : std::nullopt;
    if (sizes) call.iram_image_B = sizes->iram_B, call.wram_image_B = sizes->wram_B;
  });
}

Call load(Site site, dpu_set_t set, const dpu_incbin_t* image) {
  return load(site, set, nullptr, image ? image->buffer : nullptr, image ? image->size : 0);
}

Call launch(Site site, dpu_set_t set, dpu_launch_policy_t policy) {
  return begin(Call::LAUNCH, site, "dpu_launch", set, [&](Call& call) {
    count_members(call);
    call.asynchronous = policy == DPU_ASYNCHRONOUS;
    static const bool counts_kernels = getenv("PIMFAST_KERNEL_TWIN");
    static std::atomic<int64_t> n_launches;
    if (counts_kernels) call.serial = n_launches++;
  });
}

Call copy(Site site, dpu_set_t set, dpu_xfer_t direction, Target target, size_t length,
          const void* buffer) {
  const bool to_dpu = direction == DPU_XFER_TO_DPU;
  if (to_dpu && set.kind != DPU_SET_DPU) {
    return broadcast(site, set, target, length, DPU_XFER_DEFAULT);
  }
  return begin(Call::COPY, site, to_dpu ? "dpu_copy_to" : "dpu_copy_from", set, [&](Call& call) {
    count_members(call);
    locate(call, target);
    call.dpu_payload_B = length;
    if (!to_dpu && buffer) call.first_touch = is_untouched(buffer, length);
  });
}

Call broadcast(Site site, dpu_set_t set, Target target, size_t length, dpu_xfer_flags_t flags) {
  return begin_transfer(site, "dpu_broadcast_to", set, target, length, flags & DPU_XFER_ASYNC,
                        count_members);
}

Call push(Site site, dpu_set_t set, dpu_xfer_t direction, Target target, size_t length,
          dpu_xfer_flags_t flags) {
  return begin_transfer(site, push_name(direction), set, target, length, flags & DPU_XFER_ASYNC,
                        [&](Call& call) {
                          count_prepared(call);
                          describe_buffers(call, direction);
                          if (flags & DPU_XFER_PARALLEL && set.kind == DPU_SET_RANKS)
                            call.order = "parallel";
                          call.clears_prepared = !(flags & DPU_XFER_NO_RESET);
                        });
}

Call copy_mram(Site site, dpu_t* dpu, dpu_xfer_t direction, uint32_t offset_B, size_t length) {
  return copy(site, SDK(dpu_set_from_dpu)(dpu), direction, {kWholeMram, offset_B}, length);
}

Call push_matrix(Site site, dpu_rank_t** rank, dpu_xfer_t direction, Target target, size_t length,
                 void* const* buffers) {
  return begin_transfer(site, push_name(direction), SDK(dpu_set_from_rank)(rank), target, length,
                        false, [&](Call& call) {
                          count_members(call);
                          call.n_dpus =
                              MAX_NR_DPUS_PER_RANK -
                              std::count(buffers, buffers + MAX_NR_DPUS_PER_RANK, nullptr);
                        });
}

Call scatter_gather(Site site, dpu_set_t set, dpu_xfer_t direction, Target target, size_t length,
                    get_block_t*& blocks, dpu_sg_xfer_flags_t flags) {
  const char* name = direction == DPU_XFER_TO_DPU ? "dpu_push_sg_to_dpu" : "dpu_push_sg_from_dpu";
  Call call =
      begin_transfer(site, name, set, target, length, flags & DPU_SG_XFER_ASYNC, count_members);
  const bool may_be_short = flags & DPU_SG_XFER_DISABLE_LENGTH_CHECK && set.kind == DPU_SET_RANKS;
  if (call.kind != Call::SKIPPED && may_be_short) {
    call.counter = count_blocks(call, *blocks);
    blocks = call.counter->blocks();
    call.start_ns = now_ns();
  }
  return call;
}

Call callback(Site site, dpu_set_t set, CallbackFunction& function, void*& context,
              dpu_callback_flags_t flags) {
  return begin(Call::CALLBACK, site, "dpu_callback", set, [&](Call& call) {
    count_members(call);
    const bool is_single = flags & DPU_CALLBACK_SINGLE_CALL;
    call.asynchronous = flags & DPU_CALLBACK_ASYNC;
    call.order = flags & DPU_CALLBACK_NONBLOCKING ? "detached"
                 : flags & DPU_CALLBACK_PARALLEL  ? "parallel"
                 : is_single && call.asynchronous ? "barrier"
                                                  : "fifo";
    context = new WrappedCallback{function,
                                  context,
                                  reserve_place(call),
                                  !(flags & DPU_CALLBACK_NONBLOCKING),
                                  is_single,
                                  is_single ? 1 : call.n_ranks};
    if (is_single && !call.asynchronous) count_first_rank(call);
    function = WrappedCallback::run;
  });
}

void prepared(dpu_set_t set, const void* buffer, dpu_error_t result) {
  if (result != DPU_OK || !is_recording()) return;
  const uint64_t start_ns = now_ns();
  set_prepared(set, buffer);
  shorten_gap(now_ns() - start_ns);
}

}  // namespace pimfast
