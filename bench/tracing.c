// tracing CALL FILE: prints the CPU time of one call in nanoseconds, as the best of several rounds.
// The call `write` appends a line of a typical length to FILE, and does nothing else.
#include <dpu.h>
#include <fcntl.h>
#include <time.h>
#include <unistd.h>

enum { ROUNDS = 15, CALLS = 1000 };

static const char* call;
static int file;

static double now_ns(void) {
  struct timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * 1e9 + time.tv_nsec;
}

static dpu_error_t make_call(struct dpu_set_t rank, struct dpu_set_t dpu) {
  static char data[128];
  if (strcmp(call, "write") == 0) return write(file, data, sizeof data) < 0;
  if (strcmp(call, "dpu_copy_to") == 0) return dpu_copy_to(dpu, "word", 0, data, 8);
  DPU_ASSERT(dpu_prepare_xfer(dpu, data));
  return dpu_push_xfer(rank, DPU_XFER_TO_DPU, "word", 0, 8, DPU_XFER_DEFAULT);
}

// In a callback the simulator works on the calling thread, so no hand-over blurs the time.
static dpu_error_t measure(struct dpu_set_t rank, uint32_t index, void* unused) {
  struct dpu_set_t dpu;
  DPU_FOREACH(rank, dpu) break;
  double best_ns = 1e18;
  for (int round = 0; round < ROUNDS; ++round) {
    const double start_ns = now_ns();
    for (int i = 0; i < CALLS; ++i) DPU_ASSERT(make_call(rank, dpu));
    const double spent_ns = (now_ns() - start_ns) / CALLS;
    if (spent_ns < best_ns) best_ns = spent_ns;
  }
  printf("%f %d\n", best_ns, ROUNDS * CALLS);
  return DPU_OK;
}

int main(int argc, char** argv) {
  call = argv[1];
  file = open(argv[2], O_WRONLY | O_CREAT | O_APPEND, 0666);
  struct dpu_set_t set;
  DPU_ASSERT(dpu_alloc_ranks(1, NULL, &set));
  DPU_ASSERT(dpu_load(set, "kernel", NULL));
  DPU_ASSERT(dpu_callback(set, measure, NULL, DPU_CALLBACK_DEFAULT));
  return dpu_free(set);
}
