// Turning Arrow's text into category codes.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "evaluate/column.hpp"

namespace pimfast::evaluate {

class Vocabulary {
 public:
  explicit Vocabulary(std::vector<std::string> words);

  // A word that is not known gets the code -1.
  void encode(const Column& text, std::size_t first_row, std::int32_t* codes, std::size_t n) const;

 private:
  // The first 16 bytes of a word, padded with zeros, settle nearly every comparison.
  struct Key {
    std::uint64_t head, tail, length;
  };
  struct Entry {
    Key key = {};
    std::int32_t code = -1;
  };

  static Key key_of(std::string_view word, std::size_t n_readable);
  std::size_t place_of(const Key& key) const;
  std::int32_t code_of(std::string_view word, std::size_t n_readable) const;
  template <typename Offset>
  void encode_offsets(const Column& text, std::size_t first, std::int32_t* codes,
                      std::size_t n) const;

  std::vector<std::string> words_;
  std::vector<Entry> entries_;
  std::uint64_t multiplier_ = 0;
  unsigned shift_ = 0;
};

}  // namespace pimfast::evaluate
