// Loading, launching and waiting for kernels, and reading their logs.
#include <dpu_log.h>
#include <dpu_log_internals.h>
#include <dpu_management.h>
#include <dpu_runner.h>
#include <fcntl.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <fstream>
#include <sstream>
#include <thread>

#include "errors.hpp"
#include "rank.hpp"

using namespace pimfast::simulator;

namespace {

bool zero(const dpu_t& dpu, off_t offset, off_t size) {
  return size == 0 || fallocate(dpu.rank->memory, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                                dpu.slot() + offset, size) == 0;
}

// MRAM keeps its contents, except for variables that have an initial value.
bool initialise(const dpu_t& dpu, const Kernel& kernel) {
  return zero(dpu, 0, SLOT_MRAM_OFFSET) &&
         std::ranges::all_of(kernel.sections, [&](const auto& section) {
           return zero(dpu, section.slot_offset, section.size) &&
                  pwrite(dpu.rank->memory, section.content.data(), section.content.size(),
                         dpu.slot() + section.slot_offset) == std::ssize(section.content);
         });
}

dpu_error_t load(const dpu_set_t& set, std::string_view image, const char* name,
                 dpu_program_t** result) {
  dpu_program_t* program;
  if (const dpu_error_t error = read_program(image, name, program)) return error;
  if (result) *result = program;
  return submit(set, false, [&](dpu_rank_t&, Dpus dpus) {
    return Job{[=] {
      for (dpu_t* dpu : dpus) {
        if (!initialise(*dpu, *program->kernel)) {
          return fail(DPU_ERR_SYSTEM, "cannot load %s: %s", name, strerror(errno));
        }
        dpu->program = program;
        dpu->rank->in_fault &= ~dpu->bit();
      }
      return DPU_OK;
    }};
  });
}

Job no_work() {
  return Job{[] { return DPU_OK; }};
}

struct Launch {
  uint32_t serial;
  std::once_flag fault_reported;
};

dpu_error_t run(dpu_rank_t& rank, Dpus dpus, Launch& launch) {
  std::map<const Kernel*, DpuMask> dpus_by_kernel;
  for (const dpu_t* dpu : dpus) {
    if (!dpu->program) return DPU_ERR_NO_PROGRAM_LOADED;
    dpus_by_kernel[dpu->program->kernel] |= dpu->bit();
  }
  dpu_error_t error = DPU_OK;
  for (const auto& [kernel, mask] : dpus_by_kernel) {
    const launch_reply reply =
        rank.workers[kernel].run(*kernel, rank.memory, {mask, rank.id, launch.serial});
    rank.in_fault = (rank.in_fault & ~mask) | reply.faulted_dpus;
    if (!reply.faulted_dpus) continue;
    error = DPU_ERR_DPU_FAULT;
    const DpuMask before_first = (DpuMask{1} << std::countr_zero(reply.faulted_dpus)) - 1;
    std::call_once(launch.fault_reported, [&] {
      fail(error, "DPU %u is in fault: %s",
           rank.first_index + std::popcount(rank.enabled & before_first), reply.fault);
    });
  }
  return error;
}

dpu_error_t status_of(const dpu_rank_t& rank, DpuMask dpus, bool& done, bool& fault) {
  done = rank.n_launches == 0;
  fault = rank.in_fault & dpus;
  if (!done) std::this_thread::yield();  // The caller polls, and the kernel needs the processor.
  return DPU_OK;
}

dpu_error_t read_log(dpu_t* dpu, const std::function<dpu_error_t(const std::string&)>& print) {
  if (!is_held(*dpu->rank)) dpu->rank->jobs.wait(dpu->rank->jobs.push(no_work()));
  if (!dpu->program || !dpu->program->kernel->has_log) return DPU_ERR_LOG_CONTEXT_MISSING;
  const off_t log = dpu->slot() + SLOT_LOG_OFFSET;
  uint64_t bytes;
  if (pread(dpu->rank->memory, &bytes, sizeof bytes, log) < 0) return DPU_ERR_SYSTEM;
  std::string text(std::min<uint64_t>(bytes, LOG_BYTES - 1), '\0');
  if (pread(dpu->rank->memory, text.data(), text.size(), log + offsetof(dpu_log, text)) < 0) {
    return DPU_ERR_SYSTEM;
  }
  if (const dpu_error_t error = print(text)) return error;
  return bytes > text.size() ? DPU_ERR_LOG_BUFFER_TOO_SMALL : DPU_OK;
}

}  // namespace

dpu_error_t dpu_load(dpu_set_t set, const char* path, dpu_program_t** program) {
  std::ifstream file(path, std::ios::binary);
  if (!file) return fail(DPU_ERR_SYSTEM, "cannot open %s: %s", path, strerror(errno));
  std::ostringstream image;
  image << file.rdbuf();
  return load(set, image.str(), path, program);
}

dpu_error_t dpu_load_from_memory(dpu_set_t set, uint8_t* image, size_t size,
                                 dpu_program_t** program) {
  return load(set, {reinterpret_cast<char*>(image), size}, "the kernel in memory", program);
}

dpu_error_t dpu_load_from_incbin(dpu_set_t set, dpu_incbin_t* image, dpu_program_t** program) {
  return load(set, {reinterpret_cast<char*>(image->buffer), image->size}, image->path, program);
}

dpu_error_t dpu_launch(dpu_set_t set, dpu_launch_policy_t policy) {
  static std::atomic<uint32_t> n_launches;
  if (policy != DPU_SYNCHRONOUS && policy != DPU_ASYNCHRONOUS) return DPU_ERR_INVALID_LAUNCH_POLICY;
  const auto launch = std::make_shared<Launch>();
  launch->serial = n_launches++;
  return submit(set, policy == DPU_ASYNCHRONOUS, [&](dpu_rank_t& rank, Dpus dpus) {
    ++rank.n_launches;
    const auto work = [&rank, dpus, launch] {
      const dpu_error_t error = run(rank, dpus, *launch);
      --rank.n_launches;
      return error;
    };
    return Job{work, [&rank] { --rank.n_launches; }};
  });
}

dpu_error_t dpu_sync(dpu_set_t set) {
  if (const dpu_error_t error = check_set(set)) return error;
  if (std::ranges::any_of(ranks_of(set), [](auto* rank) { return is_held(*rank); })) {
    report_deadlock(
        "a callback waits for its own rank, in dpu_sync, dpu_status or dpu_free; "
        "make blocking calls in it instead");
  }
  return submit(set, false, [](dpu_rank_t&, Dpus) { return no_work(); });
}

dpu_error_t dpu_status(dpu_set_t set, bool* done, bool* fault) {
  if (const dpu_error_t error = check_set(set)) return error;
  dpu_sync(set);
  *done = true;
  *fault = std::ranges::any_of(ranks_of(set), [&](dpu_rank_t* rank) {
    return rank->in_fault & (set.kind == DPU_SET_DPU ? set.dpu->bit() : rank->enabled);
  });
  return DPU_OK;
}

dpu_error_t dpu_status_rank(dpu_rank_t* rank, bool* done, bool* fault) {
  return status_of(*rank, rank->enabled, *done, *fault);
}

dpu_error_t dpu_status_dpu(dpu_t* dpu, bool* done, bool* fault) {
  return status_of(*dpu->rank, dpu->bit(), *done, *fault);
}

dpu_error_t dpulog_read_for_dpu(dpu_t* dpu, FILE* stream) {
  return read_log(dpu, [&](const std::string& text) {
    return fwrite(text.data(), 1, text.size(), stream) == text.size() ? DPU_OK : DPU_ERR_SYSTEM;
  });
}

dpu_error_t dpulog_read_for_dpu_(dpu_t* dpu, dpu_log_print_fct_t print, void* context) {
  return read_log(dpu, [&](const std::string& text) { return print(context, "%s", text.c_str()); });
}

dpu_error_t dpu_log_read(dpu_set_t set, FILE* stream) {
  if (set.kind != DPU_SET_DPU) return DPU_ERR_INVALID_DPU_SET;
  if (!set.dpu->program || !set.dpu->program->kernel->has_log) return DPU_ERR_LOG_CONTEXT_MISSING;
  fprintf(stream, DPU_LOG_FORMAT_HEADER, dpu_get_id(set.dpu));
  return dpulog_read_for_dpu(set.dpu, stream);
}
