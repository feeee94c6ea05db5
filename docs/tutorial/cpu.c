// cpu N_VALUES N_QUERIES: answers the same queries on one CPU core.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "column.h"

static double now_ms(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e3 + time.tv_nsec / 1e6;
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const uint32_t n_values = atoi(argv[1]), n_queries = atoi(argv[2]);
  uint32_t* column = malloc(sizeof *column * n_values);
  for (uint32_t row = 0; row < n_values; ++row) column[row] = value_at(row);
  uint64_t total = 0;
  const double start_ms = now_ms();
  for (uint32_t limit = 1; limit <= n_queries; ++limit) {
    total += count_below(column, n_values, limit);
  }
  // Making the column is left out, as it is on the side of the DPUs.
  printf("cpu_ms=%f\n", now_ms() - start_ms);
  return total > (uint64_t)n_values * n_queries;
}
