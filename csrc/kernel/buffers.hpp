// Out-of-order buffers, kept as the cycles in which their entries come free. Size 0 is unlimited.
#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "kernel/description.hpp"

namespace pimfast::kernel {

// Entries come free in the order in which they were taken.
class InOrderBuffer {
 public:
  explicit InOrderBuffer(std::size_t entries) : free_at_(entries) {}

  Cycle next_free() const { return free_at_.empty() ? 0 : free_at_[next_]; }

  void hold_until(Cycle cycle) {
    if (free_at_.empty()) return;
    free_at_[next_] = cycle;
    if (++next_ == free_at_.size()) next_ = 0;
  }

 private:
  std::vector<Cycle> free_at_;
  std::size_t next_ = 0;
};

// Entries come free in any order. They stand in a heap, the earliest first.
class AnyOrderBuffer {
 public:
  // A last entry that never comes free saves a test for a missing right child.
  explicit AnyOrderBuffer(std::size_t entries) : entries_(entries), free_at_(entries + 1) {
    if (entries) free_at_.back() = ~Cycle{0};
  }

  Cycle next_free() const { return free_at_[0]; }

  void hold_until(Cycle cycle) {
    if (!entries_) return;
    std::size_t gap = 0;
    for (std::size_t child = 1; child < entries_; gap = child, child = 2 * gap + 1) {
      child += free_at_[child + 1] < free_at_[child];
      if (free_at_[child] >= cycle) break;
      free_at_[gap] = free_at_[child];
    }
    free_at_[gap] = cycle;
  }

 private:
  std::size_t entries_;
  std::vector<Cycle> free_at_;
};

}  // namespace pimfast::kernel
