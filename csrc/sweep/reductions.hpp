// Keeping the points of a grid that matter. Of equal ones the lowest number stays, so the order
// in which blocks arrive does not change the result.
#pragma once

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <vector>

#include "evaluate/interpreter.hpp"

namespace pimfast::sweep {

struct Candidate {
  double first;
  double second;
  std::int64_t point;
};

struct Value {
  evaluate::Lanes lanes;
  double least;  // Of objectives only.
};

struct LaneNumbers {
  std::int64_t base;
  std::int64_t stride;
  const std::int64_t* offsets;  // In place of the stride, unless null.

  std::int64_t operator[](std::size_t lane) const {
    return base + (offsets ? offsets[lane] : stride * static_cast<std::int64_t>(lane));
  }
};

struct Results {
  std::size_t n_lanes;
  const Value& first;
  const Value& second;
  LaneNumbers points;
  LaneNumbers cells;
};

// A point whose objective is NaN or infinite is skipped.
class Reduction {
 public:
  virtual ~Reduction() = default;
  virtual void add(const Results& results) = 0;
  // False if no point of that cell can be kept whose objectives and number are at least these.
  virtual bool may_take(const Candidate& best, std::int64_t cell) = 0;
  // Makes `may_take` count all points so far, at a cost that adding many blocks would not repay.
  virtual void settle() {}
  virtual std::vector<Candidate> finish() = 0;
};

struct FrontTooLarge : std::length_error {
  FrontTooLarge() : std::length_error("the Pareto front is too large") {}
};

std::unique_ptr<Reduction> best_per_cell(std::size_t n_cells);
std::unique_ptr<Reduction> top(std::size_t count);
std::unique_ptr<Reduction> pareto_front(std::size_t max_size);

}  // namespace pimfast::sweep
