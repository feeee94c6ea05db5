"""A small application whose kernel each test writes, built in the test's own folder."""

from pathlib import Path

import pimfast

HOST = """\
#include <dpu.h>
#include <stdlib.h>
#include <unistd.h>
int main(int argc, char **argv) {
  struct dpu_set_t set, dpu;
  uint32_t n_dpus = atoi(argv[1]), n = atoi(argv[2]), index;
  uint32_t *shares = calloc(n_dpus, sizeof *shares), most = (n + n_dpus - 1) / n_dpus;
  DPU_ASSERT(dpu_alloc(n_dpus, NULL, &set));
  DPU_ASSERT(dpu_load(set, "kernel", NULL));
  usleep(PREPARING_US);
  DPU_FOREACH(set, dpu, index) {
    shares[index] = SHARE;
    DPU_ASSERT(dpu_prepare_xfer(dpu, shares + index));
  }
  DPU_ASSERT(dpu_push_xfer(set, DPU_XFER_TO_DPU, "share", 0, 4, DPU_XFER_DEFAULT));
  DPU_ASSERT(dpu_launch(set, DPU_SYNCHRONOUS));
  usleep(MERGING_US);
  DPU_FOREACH(set, dpu, index) dpu_prepare_xfer(dpu, shares + index);
  DPU_ASSERT(dpu_push_xfer(set, DPU_XFER_FROM_DPU, "share", 0, 4, DPU_XFER_DEFAULT));
  return dpu_free(set);
}
"""
PRELUDE = """\
#include <defs.h>
#include <mutex.h>
#include <stdint.h>
__host uint32_t share;
static inline void work(uint32_t n) {
  static volatile uint32_t cells[NR_TASKLETS];
  for (uint32_t i = 0; i < n; ++i) cells[me()] += i;
}
"""
# Each tasklet takes every so many words of the share.
IN_TURNS = "int main(void) { for (uint32_t at = me(); at < share; at += NR_TASKLETS) work(WORK); }"
COMMAND = "./host {n_dpus} {n}"


def kernel_us(predictor, workload):
    return sum(call.kernel_cost for call in predictor.breakdown(workload).calls)


def kernel_build(n_tasklets=16, work=8):
    return f"dpu-clang -O2 -DNR_TASKLETS={n_tasklets} -DWORK={work} kernel.c -o kernel"


def build(kernel=IN_TURNS, *, share="most", preparing_us=0, merging_us=0, **options):
    Path("host.c").write_text(HOST)
    Path("kernel.c").write_text(PRELUDE + kernel)
    macros = {"SHARE": share, "PREPARING_US": preparing_us, "MERGING_US": merging_us}
    defined = [f"-D{name}={value}" for name, value in macros.items()]
    pimfast.execute(["cc", *defined, "host.c", "-ldpu", "-o", "host"])
    pimfast.execute(kernel_build(**options))
