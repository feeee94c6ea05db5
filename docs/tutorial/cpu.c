// cpu N_VALUES N_QUERIES: answers the same queries on one CPU core.
#include <stdlib.h>

#include "column.h"

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const uint32_t n_values = atoi(argv[1]), n_queries = atoi(argv[2]);
  uint32_t* column = malloc(sizeof *column * n_values);
  for (uint32_t row = 0; row < n_values; ++row) column[row] = value_at(row);
  uint64_t total = 0;
  for (uint32_t limit = 1; limit <= n_queries; ++limit) {
    total += count_below(column, n_values, limit);
  }
  return total > (uint64_t)n_values * n_queries;
}
