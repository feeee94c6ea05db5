// The state that follows a kernel's data: where each line is cached, and when each byte was stored.
#pragma once

#include <array>
#include <cstdint>
#include <unordered_map>
#include <vector>

#include "kernel/description.hpp"

namespace pimfast::kernel {

// Pages that come into being when first asked for, and never move.
template <class Page>
class PageTable {
 public:
  Page& operator[](std::uint64_t number) {
    auto& [known_number, page] = recent_[number % recent_.size()];
    if (!page || known_number != number) {
      known_number = number;
      page = &pages_[number];
    }
    return *page;
  }

 private:
  std::unordered_map<std::uint64_t, Page> pages_;
  std::array<std::pair<std::uint64_t, Page*>, 1021> recent_{};
};

struct Line {
  static constexpr std::uint8_t kUncached = 255;

  Line* newer = nullptr;
  Line* older = nullptr;
  Cycle arrival = 0;             // When its last fetch ends,
  std::uint32_t fetch_type = 0;  // and that fetch's node type.
  std::uint8_t level = kUncached;
  bool prefetched = false;  // Fetched, and not yet used.
};

// Fully associative, inclusive caches with least-recently-used replacement.
class Caches {
 public:
  explicit Caches(const std::vector<CacheLevel>& levels);

  Line& line(std::uint64_t number) { return lines_[number / kPageLines][number % kPageLines]; }
  // Makes the line the most recent one, and returns the number of levels that missed it.
  std::size_t touch(Line& line);
  void clear();

 private:
  static constexpr std::size_t kPageLines = 64;

  // The lines that a level holds and the one before it does not, in a ring through `head`.
  struct Ring {
    Line head;
    std::int64_t room;
  };

  void unlink(Line& line);
  void link(Line& line, std::size_t level);

  std::vector<Ring> rings_;
  PageTable<std::array<Line, kPageLines>> lines_;
};

// When the last store to each byte ends.
class StoreTimes {
 public:
  Cycle latest(std::uint64_t address, std::uint64_t bytes);
  void record(std::uint64_t address, std::uint64_t bytes, Cycle time);

 private:
  static constexpr std::uint64_t kPageBytes = 4096;

  // A page keeps one time for each 2^shift bytes: as coarse as the stores to it allow.
  struct Page {
    int shift = 12;
    std::vector<Cycle> times;

    void refine(int finer_shift);
  };

  PageTable<Page> pages_;
};

}  // namespace pimfast::kernel
