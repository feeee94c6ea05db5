// The host program for a kernel that comes without one: one launch on one DPU.
#include <dpu.h>

int main(int argc, char** argv) {
  struct dpu_set_t set;
  DPU_ASSERT(dpu_alloc(1, NULL, &set));
  DPU_ASSERT(dpu_load(set, argv[argc - 1], NULL));
  DPU_ASSERT(dpu_launch(set, DPU_SYNCHRONOUS));
  DPU_ASSERT(dpu_free(set));
}
