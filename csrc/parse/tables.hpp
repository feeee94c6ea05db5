// Where parsed names and values are kept.
#pragma once

#include <bit>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "parse/buffer.hpp"
#include "parse/hash_index.hpp"

namespace pimfast::parse {

// A cell is a number, or a NaN whose low bits are zero (absent) or one more than a word's number.
inline constexpr double kAbsent = std::numeric_limits<double>::quiet_NaN();

inline std::uint64_t bits_of(double cell) { return std::bit_cast<std::uint64_t>(cell); }

inline double word_cell(std::int32_t word) {
  return std::bit_cast<double>(bits_of(kAbsent) + static_cast<std::uint64_t>(word) + 1);
}

// Distinct texts, numbered in order of appearance.
class Names {
 public:
  Names(const char* plural, std::size_t limit) : plural_(plural), limit_(limit) {}

  // Returns the number of a text. A new one goes through `check` first, which may throw.
  template <typename Check = void (*)()>
  std::int32_t intern(std::string_view text, Check check = [] {}) {
    const auto matches = [&](std::int32_t old) {
      const std::string& known = texts_[old];
      return known.size() == text.size() && same_bytes(known.data(), text.data(), text.size());
    };
    return index_.find_or_add(hash_text(text), matches, [&] {
      check();
      add(text);
    });
  }

  const std::vector<std::string>& texts() const { return texts_; }

 private:
  void add(std::string_view text);

  const char* plural_;
  std::size_t limit_;
  HashIndex index_;
  std::vector<std::string> texts_;
};

// Rows of cells, stored as one column for each key. A row is filled in as a draft first.
class Table {
 public:
  explicit Table(const char* plural_of_key);

  std::int32_t column_of(std::string_view key);
  const std::vector<std::string>& keys() const { return keys_.texts(); }
  Buffer<double>& column(std::size_t number) { return columns_[number]; }
  std::size_t size() const { return size_; }

  void clear_draft() {
    for (double& cell : draft_) cell = kAbsent;
  }
  double& draft(std::int32_t column) { return draft_[column]; }

  void append_draft() { append(draft_); }
  void truncate(std::size_t size);

 protected:
  void append(const std::vector<double>& row);

  Names keys_;
  std::vector<Buffer<double>> columns_;
  std::vector<double> draft_;
  std::size_t size_ = 0;
};

// A table that holds each row once. Its owner, a site or a region's name, is part of a row.
class DistinctTable : public Table {
 public:
  using Table::Table;

  // Finding a row takes two steps. Work done between them hides the wait for a large index.
  void stage_draft(std::int32_t owner);
  std::int32_t intern_staged();

  Buffer<std::int32_t>& owners() { return owners_; }

 private:
  std::vector<double> staged_;
  std::int32_t staged_owner_ = 0;
  std::uint64_t staged_hash_ = 0;
  HashIndex index_;
  Buffer<std::int32_t> owners_;
};

}  // namespace pimfast::parse
