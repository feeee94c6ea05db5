// Does what its arguments say, in order, on three ranks.
#include <dpu.h>
#include <pimfast.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#define N_RANKS 3

static struct dpu_set_t set, ranks[N_RANKS];
static uint64_t data[N_RANKS];

// Later ranks come first in time, and each sends a size of its own.
static dpu_error_t work_on(struct dpu_set_t rank, uint32_t index, void* unused) {
  (void)unused;
  usleep(20000 * (N_RANKS - index));
  DPU_ASSERT(dpu_broadcast_to(rank, "numbers", 0, data, 8 * (index + 1), DPU_XFER_DEFAULT));
  return dpu_launch(rank, DPU_SYNCHRONOUS);
}

static void* thread_main(void* rank) {
  work_on(*(struct dpu_set_t*)rank, (struct dpu_set_t*)rank - ranks, NULL);
  return NULL;
}

static void use_threads(void) {
  pthread_t threads[N_RANKS];
  for (int i = 0; i < N_RANKS; ++i) pthread_create(&threads[i], NULL, thread_main, &ranks[i]);
  for (int i = 0; i < N_RANKS; ++i) pthread_join(threads[i], NULL);
}

static void store(const char* path, const char* text) {
  FILE* file = fopen(path, "w");
  fputs(text, file);
  fclose(file);
}

int main(int argc, char** argv) {
  DPU_ASSERT(dpu_alloc_ranks(N_RANKS, NULL, &set));
  DPU_ASSERT(dpu_load(set, "kernel", NULL));
  struct dpu_set_t rank;
  uint32_t index;
  DPU_RANK_FOREACH(set, rank, index) ranks[index] = rank;
  dpu_error_t (*volatile pointer)(struct dpu_set_t) = dpu_sync;

  for (int i = 1; i < argc; ++i) {
#define ON(word) if (strcmp(step, word) == 0)
    const char* step = argv[i];
    ON("begin") pimfast_begin("work", "%s", argv[++i]);
    ON("parameters") pimfast_parameters("%s", argv[++i]);
    ON("repetition") pimfast_repetition();
    ON("end") pimfast_end();
    ON("kernel") pimfast_kernel(argv[++i]);
    ON("launch") dpu_launch(set, DPU_SYNCHRONOUS);
    ON("pointer") pointer(set);
    ON("callback") dpu_callback(set, work_on, NULL, DPU_CALLBACK_ASYNC);
    ON("threads") use_threads();
    ON("store") store(argv[i + 1], argv[i + 2]), i += 2;
    ON("sleep") usleep(1000 * atoi(argv[++i]));
    ON("crash") raise(SIGKILL);
    ON("interrupt") kill(getppid(), SIGINT), pause();
    ON("terminate") usleep(200000), kill(getppid(), SIGTERM), pause();
  }
  return dpu_free(set);
}
