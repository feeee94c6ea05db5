// What happens in each cycle: one bit a cycle in each of several rows, over a sliding window.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernel/description.hpp"

namespace pimfast::kernel {

// The sizes of the sets of cycles from which the roofs follow.
struct Coverage {
  std::vector<Cycle> issued;                        // [type]
  std::vector<Cycle> full;                          // [buffer]
  std::vector<std::vector<Cycle>> issued_and_full;  // [type][buffer]
  std::vector<std::vector<Cycle>> both_active;      // [type][type]; the diagonal is one type's own
  bool exact = true;                                // No node fell behind the window.
};

class Timeline {
 public:
  explicit Timeline(const CoreDescription& core);

  // Reserves the units for the first cycle from `earliest` on that has them, and returns it.
  Cycle issue(std::uint32_t type, Cycle earliest);
  void mark_full(Buffer buffer, Cycle begin, Cycle end) { mark(2 * n_types_ + buffer, begin, end); }
  Coverage finish();

 private:
  // A slab holds 64 cycles of every row. Rows: issued and active by type, full by buffer, and
  // then for each unit "at least 1 port is taken", "at least 2" and so on.
  static constexpr Cycle kSlabs = 1 << 13;

  std::uint64_t* slab(Cycle index) {
    while (index >= first_slab_ + kSlabs) fold_first_slab();
    return &bits_[(index % kSlabs) * n_rows_];
  }

  // Calls `visit(slab, mask)` for the cycles from `begin` up to `end`.
  template <class Visit>
  void for_cycles(Cycle begin, Cycle end, Visit visit) {
    if (begin < 64 * first_slab_) {
      coverage_.exact = false;
      begin = 64 * first_slab_;
    }
    while (begin < end) {
      const Cycle count = std::min(end - begin, 64 - begin % 64);
      visit(slab(begin / 64), ~std::uint64_t{0} >> (64 - count) << begin % 64);
      begin += count;
    }
  }

  void mark(std::size_t row, Cycle begin, Cycle end) {
    for_cycles(begin, end, [row](std::uint64_t* rows, std::uint64_t mask) { rows[row] |= mask; });
  }

  Cycle issue_across_slabs(std::uint32_t type, Cycle earliest);
  Cycle first_free(std::uint32_t unit, Cycle earliest, Cycle length);
  void fold_first_slab();

  std::vector<NodeType> types_;
  std::vector<std::uint32_t> held_;  // By type: the longest that it holds a port.
  std::size_t n_types_;
  std::vector<std::size_t> unit_rows_;  // Each unit's first row, then the end of the last.
  std::size_t n_rows_;
  std::vector<std::uint64_t> bits_;
  Cycle first_slab_ = 0;
  Coverage coverage_;
};

}  // namespace pimfast::kernel
