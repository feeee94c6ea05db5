// Each pair of arguments is a region's name and its milliseconds. "busy" sets the mock GPU to work,
// and "-" is time outside a region.
#include <dpu.h>
#include <pimfast.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char** argv) {
  struct dpu_set_t set;
  DPU_ASSERT(dpu_alloc(1, NULL, &set));
  for (int i = 1; i + 1 < argc; i += 2) {
    const int is_region = strcmp(argv[i], "-");
    if (!strcmp(argv[i], "busy")) fclose(fopen(getenv("MOCK_NVML_BUSY"), "w"));
    if (is_region) pimfast_begin(argv[i], "n=1");
    if (atoi(argv[i + 1])) usleep(1000 * atoi(argv[i + 1]));
    if (is_region) pimfast_end();
  }
  return dpu_free(set);
}
