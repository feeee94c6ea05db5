// Counts each tasklet's issue slots, and logs them with its transfers and synchronisation.
//
// WHOLE counts all code, not only the analysed function. STANDALONE runs an ordinary program as one
// tasklet, without the simulator. ONLY_SLOWEST counts on every DPU of a rank, and logs only the one
// that has the most to do. The target's figures come as TASKLET_INTERVAL and the DMA_ macros.
#define _GNU_SOURCE
#include <fcntl.h>
#include <limits.h>
#include <pimfast_events.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "log_format.h"

enum {
  kMaxTasklets = 24,
  kMaxSemaphores = 256,
  kMramBytes = 64 << 20,
  // Writes up to PIPE_BUF are atomic, so the processes of all ranks can share one pipe.
  kMaxEvents = (PIPE_BUF - sizeof(struct pimfast_dpu_packet)) / sizeof(struct pimfast_dpu_event),
  kMaxHeldBytes = 4 << 20,
  // A tasklet may take a lock while it is ahead of another by so many cycles, and by this part of
  // its time. Work from a queue is then shared out as evenly, with far fewer switches.
  kLeastLead = 2000,
  kPartsOfLead = 200,
  // After the tallies comes the number of returns from counted functions.
  kReturns = PIMFAST_TALLIES,
  kCounters
};

// The running tasklet's counts since its last event. Instrumented code adds to them in line, and
// they are switched with the tasklet, as its registers are.
uint64_t pimfast_counters[kCounters];

static struct tasklet {
  struct pimfast_dpu_packet packet;
  struct pimfast_dpu_event events[kMaxEvents];
  uint64_t counters[kCounters];
  uint64_t slots, depth, returns_before_call;
  // Since all tasklets last met: its own instructions and transfers, and the time that it slept.
  double own_cycles, slept_cycles;
} tasklets[kMaxTasklets], * volatile self = tasklets;

// A lower bound on the DPU's time: of the phases that a barrier has ended, and of the present one.
static struct {
  double ended_cycles, slots, dma_cycles;
} bound;

// With ONLY_SLOWEST: the log of the running DPU, and that of the rank's slowest one so far.
static char buffers[2][ONLY_SLOWEST ? kMaxHeldBytes : 1];
static struct held_log {
  char* bytes;
  size_t size;
  double bound_cycles;
} running = {buffers[0]}, slowest = {buffers[1]};
// A log that is too long to hold is sent at once. That is done for one DPU of a rank, and the
// scheduler scales its time to the greatest bound.
static enum { HELD, SENT, DROPPED } fate;
static bool has_sent_long_log;
static double greatest_bound_cycles;

static struct {
  uintptr_t address;
  uint32_t first_count;
} semaphores[kMaxSemaphores];

static int log_descriptor = -1;
static volatile bool logging;

bool pimfast_may_preempt(void) { return !logging; }

static bool counting(void) { return WHOLE || self->depth; }

static double larger(double a, double b) { return a > b ? a : b; }

// System calls go by number because kernels are free to name their own functions open and write.
static int open_for_writing(const char* path, int flags) {
  return syscall(SYS_openat, AT_FDCWD, path, O_WRONLY | O_CLOEXEC | flags, 0600);
}

static size_t size_of(const struct pimfast_dpu_packet* packet) {
  return sizeof *packet + packet->n_events * sizeof(struct pimfast_dpu_event);
}

static void send_packet(const struct pimfast_dpu_packet* packet) {
  if (log_descriptor >= 0) syscall(SYS_write, log_descriptor, packet, size_of(packet));
}

static void send_held(const struct held_log* log) {
  for (size_t at = 0; at < log->size; at += size_of((void*)(log->bytes + at))) {
    send_packet((void*)(log->bytes + at));
  }
}

static void add_packet(const struct pimfast_dpu_packet* packet) {
  if (fate == HELD && running.size + size_of(packet) > sizeof *buffers) {
    fate = has_sent_long_log ? DROPPED : SENT;
    has_sent_long_log = true;
    if (fate == SENT) send_held(&running);
  }
  if (fate == SENT) send_packet(packet);
  if (fate != HELD) return;
  memcpy(running.bytes + running.size, packet, size_of(packet));
  running.size += size_of(packet);
}

// All tasklets at once, so that one that sleeps does not hold up the scheduler.
static void add_packets(double bound_cycles) {
  for (struct tasklet* t = tasklets; t < tasklets + tasklets->packet.tasklets; ++t) {
    if (!t->packet.n_events) continue;
    t->packet.bound_cycles = bound_cycles;
    add_packet(&t->packet);
    t->packet.n_events = 0;
    memset(t->packet.tallies, 0, sizeof t->packet.tallies);
  }
}

// Takes in the running tasklet's counters.
static void collect(void) {
  uint64_t slots = 0;
  for (int tally = 0; counting() && tally < PIMFAST_TALLIES; ++tally) {
    self->packet.tallies[tally] += pimfast_counters[tally];
    if (tally < PIMFAST_FLOPS) slots += pimfast_counters[tally];
  }
  memset(pimfast_counters, 0, PIMFAST_TALLIES * sizeof *pimfast_counters);
  self->slots += slots;
  self->own_cycles += (double)slots * TASKLET_INTERVAL;
  bound.slots += slots;
}

static void add_event(struct pimfast_dpu_event event) {
  if (self->packet.n_events == kMaxEvents) add_packets(0);
  self->events[self->packet.n_events++] = event;
}

static void log_event(enum pimfast_dpu_event_kind kind, uintptr_t object, uint32_t amount) {
  logging = true;
  collect();
  for (; self->slots > UINT32_MAX; self->slots -= UINT32_MAX) {
    add_event((struct pimfast_dpu_event){UINT32_MAX, PIMFAST_DPU_NOTHING, 0, 0});
  }
  add_event((struct pimfast_dpu_event){self->slots, kind, object, amount});
  self->slots = 0;
  if (kind == PIMFAST_DPU_READ || kind == PIMFAST_DPU_WRITE) {
    const double cycles = amount * DMA_CYCLES_PER_BYTE +
                          (kind == PIMFAST_DPU_READ ? DMA_READ_CYCLES : DMA_WRITE_CYCLES);
    self->own_cycles += cycles;
    bound.dma_cycles += cycles;
  }
  logging = false;
}

static void end_phase(void) {
  double cycles = larger(bound.slots, bound.dma_cycles);
  for (struct tasklet* t = tasklets; t < tasklets + tasklets->packet.tasklets; ++t) {
    cycles = larger(cycles, t->own_cycles);
    t->own_cycles = t->slept_cycles = 0;
  }
  bound.ended_cycles += cycles;
  bound.slots = bound.dma_cycles = 0;
}

static double clock_of(const struct tasklet* t) { return t->own_cycles + t->slept_cycles; }

bool pimfast_is_ahead(uint32_t ready_tasklets) {
  collect();
  const double own = clock_of(self), least = own - kLeastLead - own / kPartsOfLead;
  for (; ready_tasklets; ready_tasklets &= ready_tasklets - 1) {
    if (clock_of(&tasklets[__builtin_ctz(ready_tasklets)]) < least) return true;
  }
  return false;
}

static void switch_to(struct tasklet* next) {
  memcpy(self->counters, pimfast_counters, sizeof pimfast_counters);
  memcpy(pimfast_counters, next->counters, sizeof pimfast_counters);
  self = next;
}

static void begin_launch(uint32_t serial, uint32_t n_tasklets) {
  static uint32_t host, process;
  if (!process) {
    host = getppid(), process = getpid();
    const char* path = getenv(PIMFAST_LOG_VARIABLE);
    if (path) log_descriptor = open_for_writing(path, 0);
  }
  memset(semaphores, 0, sizeof semaphores);
  memset(&bound, 0, sizeof bound);
  memset(pimfast_counters, 0, sizeof pimfast_counters);
  for (uint32_t id = 0; id < n_tasklets; ++id) {
    tasklets[id] = (struct tasklet){.packet = {host, serial, process, id, n_tasklets}};
  }
  fate = ONLY_SLOWEST ? HELD : SENT;
  running.size = 0;
}

static void end_launch(void) {
  end_phase();
  add_packets(running.bound_cycles = bound.ended_cycles);
  greatest_bound_cycles = larger(greatest_bound_cycles, running.bound_cycles);
  if (fate == HELD && running.bound_cycles >= slowest.bound_cycles) {
    const struct held_log former = slowest;
    slowest = running, running = former;
  }
}

static void end_rank(void) {
  send_held(&slowest);
  const struct pimfast_dpu_packet* own = &tasklets->packet;
  send_packet(&(struct pimfast_dpu_packet){
      .host = own->host, .serial = own->serial, .bound_cycles = greatest_bound_cycles});
  slowest.size = 0;
  slowest.bound_cycles = greatest_bound_cycles = 0;
  has_sent_long_log = false;
}

static uint32_t first_count(uintptr_t address, uint32_t count) {
  size_t i = 0;
  while (i + 1 < kMaxSemaphores && semaphores[i].address && semaphores[i].address != address) ++i;
  if (semaphores[i].address != address) semaphores[i].first_count = count;
  semaphores[i].address = address;
  return semaphores[i].first_count;
}

void pimfast_observe(enum pimfast_event event, unsigned tasklet, uintptr_t object,
                     uint32_t amount) {
  const uintptr_t handshakes = kMramBytes;  // No mutex, semaphore or barrier lies there.
  switch (event) {
    case PIMFAST_LAUNCH_BEGIN:
      return begin_launch(object, amount);
    case PIMFAST_LAUNCH_END:
      return end_launch();
    case PIMFAST_RANK_END:
      return end_rank();
    case PIMFAST_SWITCH:
      return switch_to(&tasklets[tasklet]);
    case PIMFAST_WAKE:
      tasklets[object].slept_cycles += larger(clock_of(self) - clock_of(&tasklets[object]), 0);
      return;
    case PIMFAST_BARRIER_OPENS:
      if (amount == tasklets->packet.tasklets) end_phase();
      return;
    case PIMFAST_TASKLET_END:
      return log_event(PIMFAST_DPU_STOP, 0, 0);
    case PIMFAST_DMA_READ:
    case PIMFAST_DMA_WRITE:
      if (!counting()) return;
      return log_event(event == PIMFAST_DMA_READ ? PIMFAST_DPU_READ : PIMFAST_DPU_WRITE, 0, amount);
    case PIMFAST_BARRIER:
      return log_event(PIMFAST_DPU_MEET, object, amount);
    case PIMFAST_NOTIFY:
      return log_event(PIMFAST_DPU_MEET, handshakes + tasklet, 2);
    case PIMFAST_WAIT_FOR:
      return log_event(PIMFAST_DPU_MEET, handshakes + object, 2);
    case PIMFAST_LOCK:
      return log_event(PIMFAST_DPU_LOCK, object, 0);
    case PIMFAST_SEM_TAKE:
      return log_event(PIMFAST_DPU_TAKE, object, first_count(object, amount));
    case PIMFAST_SEM_GIVE:
      first_count(object, amount);
      return log_event(PIMFAST_DPU_GIVE, object, 0);
    case PIMFAST_UNLOCK:
      return log_event(PIMFAST_DPU_UNLOCK, object, 0);
  }
}

static void count(enum pimfast_tally tally, uint64_t amount) { pimfast_counters[tally] += amount; }

static void change_depth(int step) {
  logging = true;
  collect();
  self->depth += step;
  logging = false;
}

void pimfast_call_begins(void) {
  change_depth(1);
  if (self->depth == 1) count(PIMFAST_CALLS, 1);
}

void pimfast_call_ends(void) { change_depth(-1); }

static int length_in_bits(uint64_t value) { return 64 - __builtin_clzll(value | 1); }

// The first of the byte products is the whole result if both factors lie between 0 and 255.
void pimfast_multiply_16(uint64_t a, uint64_t b, uint64_t other_slots) {
  if ((a | b) & 0xff00) count(PIMFAST_MULTIPLY, other_slots);
}

// The routine takes a step for each bit of the smaller factor.
void pimfast_multiply(uint64_t a, uint64_t b, uint64_t step_slots) {
  const uint32_t smaller = (uint32_t)a < (uint32_t)b ? a : b;
  count(PIMFAST_MULTIPLY, length_in_bits(smaller) * step_slots);
}

// The routine takes a step for each bit of the quotient. `sign` is the sign bit, or 0.
void pimfast_divide(uint64_t a, uint64_t b, uint64_t sign, uint64_t step_slots) {
  const int steps =
      length_in_bits(a & sign ? 2 * sign - a : a) - length_in_bits(b & sign ? 2 * sign - b : b) + 1;
  if (steps > 0) count(PIMFAST_DIVIDE, steps * step_slots);
}

void pimfast_move(uint64_t bytes, uint64_t word_slots) {
  count(PIMFAST_WRAM, (bytes + 3) / 4 * word_slots);
}

// A plain access to an MRAM variable is a transfer, and a store of part of a word reads it first.
void pimfast_access_mram(uint64_t address, uint64_t bytes, uint64_t is_store) {
  if (STANDALONE || !counting()) return;
  const uint32_t covered = (address % 8 + bytes + 7) / 8 * 8;
  if (!is_store || covered != bytes) log_event(PIMFAST_DPU_READ, 0, covered);
  if (is_store) log_event(PIMFAST_DPU_WRITE, 0, covered);
}

void pimfast_calling(void) { self->returns_before_call = pimfast_counters[kReturns]; }

// If no counted function returned since pimfast_calling, the callee has no cost. The analysis ends.
void pimfast_called(const char* refusal) {
  if (pimfast_counters[kReturns] != self->returns_before_call || !counting()) return;
  const char* log = getenv(PIMFAST_LOG_VARIABLE);
  if (!log) return;
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s.refused", log);
  syscall(SYS_write, open_for_writing(path, O_CREAT | O_EXCL), refusal, strlen(refusal));
  _exit(1);
}

#if STANDALONE
__attribute__((constructor(101))) static void begin(void) { begin_launch(0, 1); }

__attribute__((destructor(101))) static void end(void) {
  log_event(PIMFAST_DPU_STOP, 0, 0);
  end_launch();
}
#endif
