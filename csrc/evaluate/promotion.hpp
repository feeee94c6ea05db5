// Deciding when a program has run long enough in the interpreter to be worth compiling.
#pragma once

#include <functional>
#include <list>
#include <utility>
#include <vector>

#include "evaluate/batch.hpp"

namespace pimfast::evaluate {

// Threads may share it, under a lock such as the one of Python.
class Promotion {
 public:
  // For each column, its native type and its number of categories.
  using Kinds = std::vector<std::pair<ElementType, std::int64_t>>;
  using Compile = std::function<BlockEntry(const Kinds&)>;

  // `compile_s` is how long compiling is expected to take. With 0, the first batch is compiled.
  Promotion(Compile compile, double compile_s)
      : compile_(std::move(compile)), compile_s_(compile_s) {}

  // What is known of the batches with one kind of columns.
  struct History {
    Kinds kinds;
    double interpreted_s = 0;
    bool is_compiled = false;
    BlockEntry entry = {};
  };

  // The caller holds the lock that guards this object. `unlocked` runs some work without it.
  using Unlocked = void (*)(const std::function<void()>& work);
  void evaluate(const Schedule& schedule, Batch batch, BatchOptions options, Unlocked unlocked);

 private:
  History& history_of(std::span<const Column> columns);

  const Compile compile_;
  const double compile_s_;
  std::list<History> histories_;
};

}  // namespace pimfast::evaluate
