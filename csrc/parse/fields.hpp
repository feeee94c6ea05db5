// Reading the `key=value` fields of a trace line.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "parse/tables.hpp"

namespace pimfast::parse {

using KeySet = std::set<std::string, std::less<>>;

// Reads all of `text` as a decimal number, `inf` or `nan`, whatever the locale.
std::optional<double> parse_number(std::string_view text);

// Reads one kind of field, such as the arguments of calls, into the draft row of a table.
class FieldReader {
 public:
  struct Rules {
    // Where words go. Without it a word counts as absent.
    Names* words;
    const KeySet* numeric_keys;
    // If given, other keys are checked but not stored.
    const KeySet* kept_keys;
  };

  FieldReader(Table& table, Rules rules) : table_(table), rules_(rules) {}

  // Reads up to the next `|`, and returns the text from there on. Lines with one `owner` nearly
  // always have the same keys, so those of its last line are tried first.
  std::string_view read(std::string_view text, std::int32_t owner);

  // Stores one value in the draft, as read() would.
  void store(std::string_view key, double number);
  void store(std::string_view key, std::string_view word);

  // A key that a line gave twice with different values, if there was one since the last call.
  std::optional<std::string> take_repeated_key();

 private:
  static constexpr std::int32_t kDropped = -1;

  struct Key {
    std::string spelling;  // With the space before it and the `=` after it.
    std::int32_t column;
    bool is_numeric;
  };
  using Layout = std::vector<Key>;

  const char* read_as_before(const char* at, const char* end, const Layout& layout);
  std::string_view read_afresh(std::string_view text, Layout& layout);
  Key describe(std::string_view key);
  double cell_of(const Key& key, std::string_view value);
  double cell_of_word(const Key& key, std::string_view word);

  Table& table_;
  Rules rules_;
  std::vector<Layout> layouts_;
  std::optional<std::string> repeated_key_;
};

}  // namespace pimfast::parse
