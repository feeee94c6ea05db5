// Logs the blocks and addresses of each call of the analysed function.
//
// With WARM set, each call is logged twice, first as a rehearsal. A short call is simply sent
// twice. A long one forks when the buffer is full, and the child rehearses the rest.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "log_format.h"

enum { kCapacity = 1 << 18 };

// Calls from several threads take turns, as on one core.
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local uint64_t depth;
static uint64_t words[kCapacity];
static size_t used;
static bool rehearsal_due, is_rehearsal;
static int log_descriptor;

static void fail(const char* what) {
  perror(what);
  _exit(1);
}

__attribute__((constructor(101))) static void open_log(void) {
  log_descriptor = open(getenv(PIMFAST_LOG_VARIABLE), O_WRONLY | O_CLOEXEC);
  if (log_descriptor < 0) fail("pimfast: cannot open the log");
}

static void send_words(void) {
  for (size_t sent = 0; sent < sizeof *words * used;) {
    const ssize_t more = write(log_descriptor, (char*)words + sent, sizeof *words * used - sent);
    if (more < 0 && errno != EINTR) fail("pimfast: cannot write the log");
    if (more > 0) sent += more;
  }
}

static void rehearse_rest_in_child(void) {
  const pid_t child = fork();
  if (child < 0) fail("pimfast: cannot warm the caches");
  is_rehearsal = child == 0;
  while (child > 0 && waitpid(child, NULL, 0) < 0 && errno == EINTR) {
  }
}

static void flush(bool call_goes_on) {
  if (rehearsal_due) {
    rehearsal_due = false;
    words[0] = PIMFAST_REHEARSE;
    send_words();
    words[0] = PIMFAST_MEASURE;
    if (call_goes_on) rehearse_rest_in_child();
    if (is_rehearsal) used = 0;
  }
  send_words();
  used = 0;
}

void pimfast_log(uint64_t word) {
  if (!depth) return;
  words[used++] = word;
  if (used == kCapacity) flush(true);
}

void pimfast_returned(void) { pimfast_log(PIMFAST_RETURNED); }

void pimfast_call_begins(void) {
  if (depth++) return;
  pthread_mutex_lock(&turn);
  rehearsal_due = WARM;
  pimfast_log(PIMFAST_MEASURE);
}

void pimfast_call_ends(void) {
  if (--depth) return;
  flush(false);
  if (is_rehearsal) _exit(0);
  pthread_mutex_unlock(&turn);
}

// Ends the run before an operation without a cost, or at an exit from inside the function.
__attribute__((destructor)) void pimfast_refuse(void) {
  if (!depth) return;
  flush(false);
  _exit(1);
}
