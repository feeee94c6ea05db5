// The process that runs one kernel on the DPUs of one rank, one DPU after another.
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "layout.h"
#include "tasklets.h"

static bool map_part(unsigned dpu, size_t start, size_t end) {
  return mmap((char*)SLOT_ADDRESS + start, end - start, PROT_READ | PROT_WRITE,
              MAP_SHARED | MAP_FIXED, MEMORY_FD, (off_t)dpu * SLOT_BYTES + start) != MAP_FAILED;
}

static const char* run_dpu(const struct launch_request* request, unsigned dpu) {
  if (!map_part(dpu, 0, WRAM_BYTES) || !map_part(dpu, SLOT_STATE_OFFSET, SLOT_BYTES)) {
    return "its memory cannot be mapped";
  }
  pimfast_clear_log();
  pimfast_reset_locks();
  const unsigned id = request->rank_id << 16 | dpu / 8 << 8 | dpu % 8;
  const unsigned n_tasklets = pimfast_tasklet_count();
  if (pimfast_observe) pimfast_observe(PIMFAST_LAUNCH_BEGIN, id, request->serial, n_tasklets);
  const char* fault = pimfast_run_tasklets();
  if (pimfast_observe) pimfast_observe(PIMFAST_LAUNCH_END, id, request->serial, n_tasklets);
  return fault;
}

int main(void) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // An access beyond the end of WRAM must fault.
  munmap((char*)SLOT_ADDRESS + WRAM_BYTES, SLOT_STATE_OFFSET - WRAM_BYTES);
  pimfast_prepare_tasklets();
  struct launch_request request;
  long received;
  while ((received = recv(CHANNEL_FD, &request, sizeof request, 0)) > 0) {
    struct launch_reply reply = {0};
    for (unsigned dpu = 0; dpu < DPUS_PER_RANK; ++dpu) {
      const char* fault = request.dpus >> dpu & 1 ? run_dpu(&request, dpu) : NULL;
      if (!fault) continue;
      if (!reply.faulted_dpus) snprintf(reply.fault, sizeof reply.fault, "%s", fault);
      reply.faulted_dpus |= UINT64_C(1) << dpu;
    }
    pimfast_report(PIMFAST_RANK_END, 0, 0);
    send(CHANNEL_FD, &reply, sizeof reply, 0);
  }
  if (received < 0) dprintf(2, "This is a DPU kernel: a host program must load and launch it.\n");
  _exit(received < 0);
}
