// launch KERNEL SCENARIO...: runs each scenario on two DPUs, and prints the second's log and
// result.
#include <dpu.h>
#include <dpu_log.h>
#include <inttypes.h>

int main(int argc, char** argv) {
  struct dpu_set_t set, dpu;
  DPU_ASSERT(dpu_alloc(2, NULL, &set));
  DPU_ASSERT(dpu_load(set, argv[1], NULL));
  for (int i = 2; i < argc; ++i) {
    char scenario[32] = "";
    strncat(scenario, argv[i], sizeof scenario - 1);
    DPU_ASSERT(dpu_copy_to(set, "scenario", 0, scenario, sizeof scenario));
    DPU_CHECK(dpu_launch(set, DPU_SYNCHRONOUS), continue);
    uint64_t result;
    DPU_FOREACH(set, dpu) DPU_ASSERT(dpu_copy_from(dpu, "result", 0, &result, sizeof result));
    DPU_ASSERT(dpulog_read_for_dpu(dpu.dpu, stdout));
    printf("%" PRIu64 "\n", result);
  }
  return dpu_free(set);
}
