#include "tasklets.h"

#include <defs.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <ucontext.h>

#include "layout.h"

enum { GUARD_BYTES = 64 << 10, STACK_BYTES = 256 << 10, TICK_US = 2000 };

struct tasklet {
  jmp_buf start, resume;  // Unlike swapcontext, jumping needs no system call.
  bool started;
  const void* sleeps_on;
  const char* reason;
  uint64_t asleep_since;
};

// The linker sets these. The addresses of the first two are their values.
extern char NR_TASKLETS[], pimfast_wram_bytes[];
extern const int pimfast_stack_bytes[];
int kernel_main(void) __asm__("dpu.main");

// Static, so that addresses on a stack survive a cast to 32 bits.
static _Alignas(GUARD_BYTES) char stacks[DPU_NR_THREADS][GUARD_BYTES + STACK_BYTES];
static struct tasklet tasklets[DPU_NR_THREADS];
static unsigned queue[DPU_NR_THREADS], queue_head, queue_length;
static uint32_t queued_tasklets;  // One bit for each.
static jmp_buf scheduler;
static char fault[900];
static volatile sig_atomic_t depth = 1, ticks_in_turn;
static uint64_t turns;

unsigned pimfast_running;
// Of the running tasklet's stack on a DPU. The kernel's functions count it down and up.
int pimfast_stack_left;
unsigned char pimfast_carries[DPU_NR_THREADS];

unsigned pimfast_tasklet_count(void) { return (uintptr_t)NR_TASKLETS; }
uintptr_t pimfast_wram_end(void) { return SLOT_ADDRESS + (uintptr_t)pimfast_wram_bytes; }
sysname_t me(void) { return pimfast_running; }
int check_stack(void) { return pimfast_stack_left; }

void pimfast_enter(void) { depth = depth + 1; }
void pimfast_leave(void) { depth = depth - 1; }

static void enqueue(unsigned tasklet) {
  queue[(queue_head + queue_length++) % DPU_NR_THREADS] = tasklet;
  queued_tasklets |= 1u << tasklet;
}

static void suspend(void) {
  const int own_depth = depth, own_stack_left = pimfast_stack_left;
  if (!_setjmp(tasklets[pimfast_running].resume)) _longjmp(scheduler, 1);
  depth = own_depth;
  pimfast_stack_left = own_stack_left;
}

void pimfast_yield(void) {
  if (queue_length == 0) return;
  enqueue(pimfast_running);
  suspend();
}

void pimfast_keep_pace(void) {
  while (pimfast_is_ahead && pimfast_is_ahead(queued_tasklets)) pimfast_yield();
}

void pimfast_sleep(const void* object, const char* reason) {
  struct tasklet* self = &tasklets[pimfast_running];
  self->sleeps_on = object;
  self->reason = reason;
  self->asleep_since = turns;
  suspend();
}

bool pimfast_wake(const void* object) {
  struct tasklet* first = NULL;
  for (struct tasklet* other = tasklets; other < tasklets + pimfast_tasklet_count(); ++other) {
    if (other->sleeps_on == object && (!first || other->asleep_since < first->asleep_since)) {
      first = other;
    }
  }
  if (!first) return false;
  first->sleeps_on = NULL;
  enqueue(first - tasklets);
  pimfast_report(PIMFAST_WAKE, first - tasklets, 0);
  return true;
}

void pimfast_fault(const char* format, ...) {
  pimfast_enter();
  const int used = snprintf(fault, sizeof fault, "tasklet %u ", pimfast_running);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(fault + used, sizeof fault - used, format, arguments);
  va_end(arguments);
  _longjmp(scheduler, 1);
}

void halt(void) { pimfast_fault("called halt()"); }

// On a DPU this ends the calling tasklet only.
void pimfast_library_exit(int status) {
  (void)status;
  pimfast_enter();
  pimfast_report(PIMFAST_TASKLET_END, 0, 0);
  _longjmp(scheduler, 1);
}

void pimfast_library_abort(void) { pimfast_fault("aborted"); }
void pimfast_fault_instruction(unsigned code) { pimfast_fault("raised fault %u", code); }

void pimfast_assertion_failed(const char* condition, const char* place) {
  pimfast_fault("failed the assertion `%s` at %s", condition, place);
}

void pimfast_misaligned(uint64_t address, uint64_t bytes, const char* function) {
  pimfast_fault("made a misaligned access in %s: %u bytes at an address that is %u modulo %u",
                function, (unsigned)bytes, (unsigned)(address % bytes), (unsigned)bytes);
}

void pimfast_stack_overflow(const char* function) {
  const int size = pimfast_stack_bytes[pimfast_running];
  pimfast_fault(
      "overflowed its stack in %s: it needs at least %d bytes and has %d; raise STACK_SIZE_DEFAULT",
      function, size - pimfast_stack_left, size);
}

static void on_crash(int number, siginfo_t* info, void* context) {
  (void)context;
  const char* address = info->si_addr;
  if (number == SIGFPE) pimfast_fault("divided by zero");
  if (number != SIGSEGV && number != SIGBUS) pimfast_fault("aborted");
  if (address >= stacks[pimfast_running] && address < stacks[pimfast_running] + GUARD_BYTES) {
    pimfast_fault("overflowed its stack");
  }
  if ((uintptr_t)address - SLOT_ADDRESS < SLOT_STATE_OFFSET) {
    pimfast_fault("accessed 0x%zx, beyond the end of WRAM", (uintptr_t)address - SLOT_ADDRESS);
  }
  pimfast_fault("accessed the invalid address 0x%zx", (size_t)address);
}

// A tasklet that spins on a variable would otherwise keep out the one that sets it. The handler
// runs on the tasklet's own stack, so returning from it later restores every register.
static void on_tick(int number) {
  (void)number;
  if (depth > 0) return;
  pimfast_enter();
  ticks_in_turn = ticks_in_turn + 1;
  if (ticks_in_turn > 1 && (!pimfast_may_preempt || pimfast_may_preempt())) pimfast_yield();
  pimfast_leave();
}

static void handle_signals(void) {
  static char crash_stack[STACK_BYTES];
  sigaltstack(&(stack_t){.ss_sp = crash_stack, .ss_size = sizeof crash_stack}, NULL);
  const struct sigaction crash = {.sa_sigaction = on_crash,
                                  .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER};
  const int crashes[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT};
  for (size_t i = 0; i < sizeof crashes / sizeof *crashes; ++i) sigaction(crashes[i], &crash, NULL);

  const struct sigaction tick = {.sa_handler = on_tick, .sa_flags = SA_RESTART | SA_NODEFER};
  sigaction(SIGVTALRM, &tick, NULL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, NULL);
  setitimer(ITIMER_VIRTUAL, &(struct itimerval){{0, TICK_US}, {0, TICK_US}}, NULL);
}

// The bottom frame of a stack. It is entered once, and every launch jumps back to it.
static void stack_bottom(void) {
  if (!_setjmp(tasklets[pimfast_running].start)) _longjmp(scheduler, 1);
  pimfast_stack_left = pimfast_stack_bytes[pimfast_running];
  depth = 0;
  pimfast_library_exit(kernel_main());
}

static void prepare_stack(void) {
  char* stack = stacks[pimfast_running];
  mprotect(stack, GUARD_BYTES, PROT_NONE);
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = (stack_t){.ss_sp = stack + GUARD_BYTES, .ss_size = STACK_BYTES};
  context.uc_link = NULL;
  makecontext(&context, stack_bottom, 0);
  if (!_setjmp(scheduler)) setcontext(&context);
}

void pimfast_prepare_tasklets(void) {
  handle_signals();
  for (pimfast_running = 0; pimfast_running < pimfast_tasklet_count(); ++pimfast_running) {
    prepare_stack();
  }
}

static void run_turn(void) {
  pimfast_running = queue[queue_head];
  queue_head = (queue_head + 1) % DPU_NR_THREADS;
  --queue_length;
  queued_tasklets &= ~(1u << pimfast_running);
  ++turns;
  ticks_in_turn = 0;
  pimfast_report(PIMFAST_SWITCH, 0, 0);
  if (_setjmp(scheduler)) return;
  struct tasklet* next = &tasklets[pimfast_running];
  if (next->started) _longjmp(next->resume, 1);
  next->started = true;
  _longjmp(next->start, 1);
}

static void describe_deadlock(void) {
  for (unsigned id = 0; id < pimfast_tasklet_count(); ++id) {
    if (!tasklets[id].sleeps_on) continue;
    const size_t used = strlen(fault);
    snprintf(fault + used, sizeof fault - used, "%s tasklet %u waits %s",
             used ? "," : "deadlock:", id, tasklets[id].reason);
  }
}

const char* pimfast_run_tasklets(void) {
  fault[0] = '\0';
  queue_length = queued_tasklets = 0;
  for (unsigned id = 0; id < pimfast_tasklet_count(); ++id) {
    tasklets[id].started = false;
    tasklets[id].sleeps_on = NULL;
    enqueue(id);
  }
  while (queue_length > 0 && !fault[0]) run_turn();
  if (!fault[0]) describe_deadlock();
  return fault[0] ? fault : NULL;
}
