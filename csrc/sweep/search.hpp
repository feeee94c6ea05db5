// Running a plan on several threads, each with a reduction of its own.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "sweep/plan.hpp"
#include "sweep/reductions.hpp"

namespace pimfast::sweep {

struct SearchOptions {
  const evaluate::Kernels& kernels;
  std::size_t n_threads = 1;
  // The chunks from 0 to n_chunks - 1 cover each point once.
  std::size_t chunk = 0;
  std::size_t n_chunks = 1;
  // Gets the share that is done, as evaluate::Tasks calls its `poll`.
  std::function<void(double)> poll = {};
};

// Returns what the threads kept, in no order. Reducing that once more gives the result.
std::vector<Candidate> search(const Plan& plan,
                              const std::function<std::unique_ptr<Reduction>()>& make_reduction,
                              const SearchOptions& options);

}  // namespace pimfast::sweep
