/* The clocks of a timeline: the host's, and those of each queue and of each link that queues share.
 * The interpreter includes this file, and compiled and exported models hold a copy of it. */
#ifndef PIMFAST_CLOCKS_H
#define PIMFAST_CLOCKS_H

#include <math.h>
#include <string.h>

/* A job's mode is a sum of these, plus PIMFAST_LINK_WIDTH times the queues that share its link.
 * What it has beyond PIMFAST_LABEL is the caller's own. */
#define PIMFAST_LABEL 17179869184.0
enum {
  PIMFAST_BLOCKS = 1,        /* The host waits for it. */
  PIMFAST_BESIDE_KERNEL = 2, /* It does not wait for a running kernel. */
  PIMFAST_BARRIER = 4,       /* It starts on all of its queues at once. */
  PIMFAST_TAKES_NO_SLOT = 8, /* A job that is queued already makes it. */
  PIMFAST_BYPASSES = 16,     /* The host does it by itself. */
  PIMFAST_TOWARDS_HOST = 32,
  PIMFAST_WAITS_FOR_ALL = 64, /* It blocks, and may have gone to any queue. */
  PIMFAST_IN_STREAM = 128,    /* It follows the rules of pimfast_stream_job. */
  PIMFAST_JOINS = 256,        /* Its stream takes turns with stream 0. */
  PIMFAST_LINK_WIDTH = 512,
  /* Times 1 if it waits for the latest record of a stream, 2 for the one before, and so on. */
  PIMFAST_AWAITED_RECORD = 1 << 26
};

/* For a stream's job, three of those flags have another meaning. */
enum {
  PIMFAST_LONG_STREAMS = 2, /* Each stream takes PIMFAST_QUEUES_PER_STREAM, for more records. */
  PIMFAST_RECORDS = 4,      /* Its end is recorded, as an event's is. */
  PIMFAST_ONLY_WAITS = 32,  /* The host waits for a record of its stream, which gets no job. */
  PIMFAST_QUEUES_PER_STREAM = 8
};

/* In place of a link's width, a stream's job has the sum of
 * - its engine: 1 for copies in, 2 for copies out, 3 for the device, or 0 for none;
 * - PIMFAST_AFTER times what else it waits for: 1 for all streams, or 2 plus the number of one;
 * - PIMFAST_SLOWDOWN times the percent by which a copy in the other direction makes it longer. */
enum { PIMFAST_AFTER = 4, PIMFAST_SLOWDOWN = 1024 };

/* The clocks of one queue. Those of a link are kept with its first queue. */
enum {
  PIMFAST_READY,
  PIMFAST_KERNEL_ENDS,
  PIMFAST_LINK_READY, /* One for each direction. */
  PIMFAST_LINK_WORK = PIMFAST_LINK_READY + 2,
  PIMFAST_SLOT_FREE, /* The earliest first. */
  /* Streams have no slots. These take their place. */
  PIMFAST_JOINED_ENDS = PIMFAST_SLOT_FREE,
  PIMFAST_JOB_STARTS,
  PIMFAST_LATEST_RECORD,
  PIMFAST_SLOTS = 16,
  PIMFAST_CLOCKS_PER_QUEUE = PIMFAST_SLOT_FREE + PIMFAST_SLOTS
};

struct pimfast_clocks {
  double* of_queues;
  /* Only the first `n_used` queues have had work. The clocks of the others are not kept. */
  int n_queues, n_used;
  /* All clocks count from `origin`, so that they keep their precision. */
  double origin, host;
  /* Where the next job goes. */
  int first, end, mode, awaited_record;
};

static inline double pimfast_later(double a, double b) { return a > b ? a : b; }

static inline int pimfast_within(double x, int least, int most) {
  return x > least ? (x < most ? (int)x : most) : least;
}

static inline double* pimfast_queue(const struct pimfast_clocks* clocks, int queue) {
  return clocks->of_queues + queue * PIMFAST_CLOCKS_PER_QUEUE;
}

/* `space` must hold PIMFAST_CLOCKS_PER_QUEUE values for each queue. */
static inline void pimfast_start(struct pimfast_clocks* clocks, double* space, int n_queues) {
  memset(clocks, 0, sizeof *clocks);
  clocks->of_queues = space;
  clocks->n_queues = n_queues;
}

/* With a `count` of 0, the next job is not made. */
static inline double pimfast_choose(struct pimfast_clocks* clocks, double first, double count,
                                    double mode) {
  clocks->first = pimfast_within(first, 0, clocks->n_queues - 1);
  clocks->end = clocks->first + pimfast_within(ceil(count), 0, clocks->n_queues - clocks->first);
  const long long bits = (long long)(mode > 0 && mode < 9e15 ? mode : 0);
  clocks->mode = (int)(bits % PIMFAST_AWAITED_RECORD);
  clocks->awaited_record = (int)(bits % (long long)PIMFAST_LABEL / PIMFAST_AWAITED_RECORD);
  return 0;
}

/* When the chosen job would end on one queue.
 *
 * A link serves each direction in the order of submission. Both directions together cannot get
 * through more work than there is time, whatever their order. */
static inline double pimfast_end_on(const struct pimfast_clocks* clocks, int queue, double busy) {
  const int width = clocks->mode / PIMFAST_LINK_WIDTH;
  double start = clocks->host;
  if (queue < clocks->n_used) {
    const double* own = pimfast_queue(clocks, queue);
    start = pimfast_later(start, own[PIMFAST_READY]);
    if (!(clocks->mode & PIMFAST_BESIDE_KERNEL)) {
      start = pimfast_later(start, own[PIMFAST_KERNEL_ENDS]);
    }
  }
  if (width && queue - queue % width < clocks->n_used) {
    const double* link = pimfast_queue(clocks, queue - queue % width);
    const int direction = (clocks->mode & PIMFAST_TOWARDS_HOST) != 0;
    start = pimfast_later(start, link[PIMFAST_LINK_READY + direction]);
    start = pimfast_later(start, link[PIMFAST_LINK_WORK]);
  }
  return start + busy;
}

/* The queues of one job do not hold each other up: its time is that on all of them together. */
static inline void pimfast_occupy_links(struct pimfast_clocks* clocks, double busy) {
  const int width = clocks->mode / PIMFAST_LINK_WIDTH;
  const int ready = PIMFAST_LINK_READY + ((clocks->mode & PIMFAST_TOWARDS_HOST) != 0);
  for (int queue = clocks->first; width && queue < clocks->end; ++queue) {
    double* link = pimfast_queue(clocks, queue - queue % width);
    link[ready] = pimfast_later(link[ready], pimfast_queue(clocks, queue)[PIMFAST_READY]);
    if (queue == clocks->first || queue % width == 0) {
      link[PIMFAST_LINK_WORK] = pimfast_later(link[PIMFAST_LINK_WORK], clocks->host) + busy;
    }
  }
}

static inline void pimfast_use_queues(struct pimfast_clocks* clocks, int end) {
  for (; clocks->n_used < end; ++clocks->n_used) {
    memset(pimfast_queue(clocks, clocks->n_used), 0, PIMFAST_CLOCKS_PER_QUEUE * sizeof(double));
  }
}

static inline int pimfast_queues_per_stream(const struct pimfast_clocks* clocks) {
  const int flags = (int)PIMFAST_IN_STREAM | (int)PIMFAST_LONG_STREAMS;
  return (clocks->mode & flags) == flags ? PIMFAST_QUEUES_PER_STREAM : 1;
}

static inline int pimfast_kept_records(const struct pimfast_clocks* clocks) {
  return pimfast_queues_per_stream(clocks) * PIMFAST_CLOCKS_PER_QUEUE - PIMFAST_LATEST_RECORD;
}

/* When the work ends that the chosen job awaits in a stream: that before a record, or else all. */
static inline double pimfast_awaited(const struct pimfast_clocks* clocks, const double* stream) {
  const int record = clocks->awaited_record, n_kept = pimfast_kept_records(clocks);
  if (!record) return stream[PIMFAST_KERNEL_ENDS];
  return stream[PIMFAST_LATEST_RECORD + (record < n_kept ? record : n_kept) - 1];
}

/* A stream does one job after the other. Copies in, copies out and work on the device each have one
 * engine, which serves in the order of submission. Stream 0 holds the engines' clocks where a queue
 * has those of its link. */
static inline double pimfast_stream_job(struct pimfast_clocks* clocks, double busy, double kernel) {
  const int mode = clocks->mode, route = mode / PIMFAST_LINK_WIDTH;
  const int engine = route % PIMFAST_AFTER, after = route % PIMFAST_SLOWDOWN / PIMFAST_AFTER;
  const int stride = pimfast_queues_per_stream(clocks);
  double *own, *shared, end;
  if (clocks->first + stride > clocks->n_queues) return clocks->origin = NAN;
  pimfast_use_queues(clocks, clocks->first + stride);
  own = pimfast_queue(clocks, clocks->first), shared = pimfast_queue(clocks, 0);
  if (mode & PIMFAST_ONLY_WAITS) {
    return clocks->host = pimfast_later(clocks->host, pimfast_awaited(clocks, own)) + busy;
  }
  end = pimfast_later(clocks->host, own[PIMFAST_KERNEL_ENDS]);
  if (mode & PIMFAST_JOINS) {
    end = pimfast_later(end, shared[own == shared ? PIMFAST_JOINED_ENDS : PIMFAST_KERNEL_ENDS]);
  }
  for (int queue = 0; after == 1 && queue < clocks->n_used; queue += stride) {
    end = pimfast_later(end, pimfast_queue(clocks, queue)[PIMFAST_KERNEL_ENDS]);
  }
  if (after > 1 && (after - 1) * stride <= clocks->n_used) {
    end = pimfast_later(end, pimfast_awaited(clocks, pimfast_queue(clocks, (after - 2) * stride)));
  }
  if (engine) end = pimfast_later(end, shared[PIMFAST_LINK_READY + engine - 1]);
  if (route >= PIMFAST_SLOWDOWN && (engine == 1 || engine == 2)) {
    const double opposed = pimfast_later(shared[PIMFAST_LINK_READY + 2 - engine] - end, 0);
    busy += (route / PIMFAST_SLOWDOWN) * 0.01 * (opposed < busy ? opposed : busy);
  }
  own[PIMFAST_JOB_STARTS] = end;
  own[PIMFAST_READY] = end + busy;
  own[PIMFAST_KERNEL_ENDS] = end = own[PIMFAST_READY] + kernel;
  if (engine) shared[PIMFAST_LINK_READY + engine - 1] = end;
  if (mode & PIMFAST_JOINS) {
    shared[PIMFAST_JOINED_ENDS] = pimfast_later(shared[PIMFAST_JOINED_ENDS], end);
  }
  if (mode & PIMFAST_RECORDS) {
    double* records = own + PIMFAST_LATEST_RECORD;
    memmove(records + 1, records, (size_t)(pimfast_kept_records(clocks) - 1) * sizeof(double));
    records[0] = end;
  }
  if (mode & PIMFAST_BLOCKS) clocks->host = end;
  return 0;
}

/* The host takes `submit` to hand the job over. It then keeps its queues `busy`, and may start a
 * kernel that runs on. */
static inline double pimfast_job(struct pimfast_clocks* clocks, double submit, double busy,
                                 double kernel) {
  const int mode = clocks->mode, first = clocks->first, end = clocks->end;
  const int takes_slot = !(mode & (PIMFAST_TAKES_NO_SLOT | PIMFAST_BYPASSES));
  double last_end = 0;
  if (first == end) return 0;
  if (!(submit + busy + kernel < HUGE_VAL)) clocks->origin = NAN;
  submit = pimfast_later(submit, 0), busy = pimfast_later(busy, 0);
  kernel = pimfast_later(kernel, 0);
  for (int queue = first; takes_slot && queue < end && queue < clocks->n_used; ++queue) {
    const double* slots = pimfast_queue(clocks, queue) + PIMFAST_SLOT_FREE;
    clocks->host = pimfast_later(clocks->host, slots[mode & PIMFAST_BLOCKS ? 1 : 0]);
  }
  for (int queue = 0; mode & PIMFAST_WAITS_FOR_ALL && queue < clocks->n_used; ++queue) {
    clocks->host = pimfast_later(clocks->host, pimfast_queue(clocks, queue)[PIMFAST_KERNEL_ENDS]);
  }
  clocks->host += submit;
  if (mode & PIMFAST_BYPASSES) return clocks->host += busy + kernel;
  if (mode & PIMFAST_IN_STREAM) return pimfast_stream_job(clocks, busy, kernel);
  for (int queue = first; mode & (PIMFAST_BLOCKS | PIMFAST_BARRIER) && queue < end; ++queue) {
    last_end = pimfast_later(last_end, pimfast_end_on(clocks, queue, busy));
  }
  /* No later job starts before the host's clock, so a job that has ended by then leaves no trace.
   */
  if (mode & PIMFAST_BLOCKS) return clocks->host = last_end + kernel;

  pimfast_use_queues(clocks, end);
  for (int queue = first; queue < end; ++queue) {
    double* own = pimfast_queue(clocks, queue);
    double* slots = own + PIMFAST_SLOT_FREE;
    own[PIMFAST_READY] = mode & PIMFAST_BARRIER ? last_end : pimfast_end_on(clocks, queue, busy);
    own[PIMFAST_KERNEL_ENDS] = pimfast_later(own[PIMFAST_KERNEL_ENDS], own[PIMFAST_READY] + kernel);
    if (takes_slot) {
      memmove(slots, slots + 1, (PIMFAST_SLOTS - 1) * sizeof(double));
      slots[PIMFAST_SLOTS - 1] = own[PIMFAST_READY];
    }
  }
  pimfast_occupy_links(clocks, busy);
  return 0;
}

/* When all work is done. */
static inline double pimfast_elapsed(const struct pimfast_clocks* clocks) {
  double last = clocks->host;
  for (int queue = 0; queue < clocks->n_used; ++queue) {
    last = pimfast_later(last, pimfast_queue(clocks, queue)[PIMFAST_KERNEL_ENDS]);
  }
  return clocks->origin + last;
}

enum { PIMFAST_BEGIN, PIMFAST_MEASURE, PIMFAST_CONFIRM, PIMFAST_PROBE, PIMFAST_REST };

/* A loop of alike rounds, of which only a few are run.
 *
 * A pass of some rounds maps the clocks through maxima and sums. Once it leaves them as they were,
 * counted from the host's, every later pass does. If it shifts them twice by the same step, it does
 * so all the way to any later pass that still does, since the map is convex. */
struct pimfast_rounds {
  int pass;
  double *before, *step;
  int n_used;
  double left, per_pass, left_in_pass, origin, host_step;
  /* In passes from `before`: how far the step is known to hold, where it fails, and the probe. */
  double holds, fails, probed;
};

/* `space` must hold twice as many values as that of the clocks. */
static inline void pimfast_begin_rounds(struct pimfast_rounds* rounds,
                                        struct pimfast_clocks* clocks, double* space,
                                        double count) {
  memset(rounds, 0, sizeof *rounds);
  rounds->before = space;
  rounds->step = space + clocks->n_queues * PIMFAST_CLOCKS_PER_QUEUE;
  rounds->left = count > 0 ? ceil(count) : 0;
  if (!(count <= 9007199254740992.0)) clocks->origin = NAN;
}

static inline int pimfast_is_near(double a, double b, double scale) {
  return fabs(a - b) <= 1e-11 * (fabs(a) + scale);
}

/* Whether the clocks are those `before`, moved by so many steps. */
static inline int pimfast_has_moved(const struct pimfast_rounds* rounds,
                                    const struct pimfast_clocks* clocks, double n_steps) {
  int holds = pimfast_is_near(clocks->origin, rounds->host_step, 0);
  for (int n = 0; holds && n < rounds->n_used * PIMFAST_CLOCKS_PER_QUEUE; ++n) {
    const double expected = rounds->before[n] + n_steps * rounds->step[n];
    const double rounding = rounds->step[n] == 0 ? 0 : 1e-4 * n_steps * rounds->before[n];
    holds = pimfast_is_near(clocks->of_queues[n], expected, rounds->host_step + rounding);
  }
  return holds;
}

static inline void pimfast_move(const struct pimfast_rounds* rounds, struct pimfast_clocks* clocks,
                                double n_steps) {
  for (int n = 0; n < rounds->n_used * PIMFAST_CLOCKS_PER_QUEUE; ++n) {
    clocks->of_queues[n] = pimfast_later(rounds->before[n] + n_steps * rounds->step[n], 0);
  }
}

static inline void pimfast_skip(struct pimfast_rounds* rounds, double n_passes) {
  rounds->origin += n_passes * rounds->host_step;
  rounds->left -= n_passes * rounds->per_pass;
}

/* Takes in the pass that has ended. Returns whether the next one follows from it. */
static inline int pimfast_follow_pass(struct pimfast_rounds* rounds,
                                      struct pimfast_clocks* clocks) {
  double n_passes;
  if (rounds->pass != PIMFAST_PROBE) {
    rounds->origin += clocks->origin;
    rounds->left -= rounds->per_pass;
  }
  n_passes = floor(rounds->left / rounds->per_pass);
  if (rounds->n_used != clocks->n_used || n_passes == 0) return 0;
  if (rounds->pass == PIMFAST_MEASURE) {
    rounds->host_step = clocks->origin;
    for (int n = 0; n < rounds->n_used * PIMFAST_CLOCKS_PER_QUEUE; ++n) {
      /* A step that is mere rounding would add up over many passes. */
      const int stays = pimfast_is_near(clocks->of_queues[n], rounds->before[n], rounds->host_step);
      rounds->step[n] = stays ? 0 : clocks->of_queues[n] - rounds->before[n];
    }
    if (pimfast_has_moved(rounds, clocks, 0)) return pimfast_skip(rounds, n_passes), 0;
    rounds->pass = PIMFAST_CONFIRM;
    return 1;
  }
  if (rounds->pass == PIMFAST_CONFIRM) {
    if (!pimfast_has_moved(rounds, clocks, 2)) return 0;
    memcpy(rounds->before, clocks->of_queues,
           (size_t)rounds->n_used * PIMFAST_CLOCKS_PER_QUEUE * sizeof(double));
    rounds->holds = 0, rounds->fails = n_passes + 1;
    rounds->pass = PIMFAST_PROBE;
  } else if (pimfast_has_moved(rounds, clocks, rounds->probed)) {
    rounds->holds = rounds->probed;
  } else {
    rounds->fails = rounds->probed;
  }
  if (rounds->fails - rounds->holds <= 1) {
    pimfast_move(rounds, clocks, rounds->holds);
    return pimfast_skip(rounds, rounds->holds), 0;
  }
  rounds->probed = fmin(4 * rounds->holds + 1, floor((rounds->holds + rounds->fails) / 2));
  pimfast_move(rounds, clocks, rounds->probed - 1);
  return 1;
}

/* Returns whether to run the loop's body once more. */
static inline int pimfast_next_round(struct pimfast_rounds* rounds, struct pimfast_clocks* clocks) {
  const int n_clocks = clocks->n_used * PIMFAST_CLOCKS_PER_QUEUE;
  if (clocks->origin != clocks->origin) return 0;
  if (rounds->left_in_pass > 0) return rounds->left_in_pass -= 1, 1;
  for (int n = 0; n < n_clocks; ++n) {
    clocks->of_queues[n] = pimfast_later(clocks->of_queues[n] - clocks->host, 0);
  }
  clocks->origin += clocks->host, clocks->host = 0;
  if (rounds->pass == PIMFAST_REST) return clocks->origin += rounds->origin, 0;
  if (rounds->pass == PIMFAST_BEGIN) rounds->origin = clocks->origin;
  if (rounds->pass == PIMFAST_BEGIN || !pimfast_follow_pass(rounds, clocks)) {
    /* The clocks may repeat only after several rounds, so passes grow until they span those. */
    rounds->per_pass += 1;
    rounds->pass = rounds->left > rounds->per_pass ? PIMFAST_MEASURE : PIMFAST_REST;
    if (rounds->pass == PIMFAST_REST) rounds->per_pass = rounds->left;
    rounds->n_used = clocks->n_used;
    memcpy(rounds->before, clocks->of_queues, (size_t)n_clocks * sizeof(double));
  }
  clocks->origin = rounds->per_pass > 0 ? 0 : rounds->origin;
  rounds->left_in_pass = rounds->per_pass - 1;
  return rounds->per_pass > 0;
}

#endif
