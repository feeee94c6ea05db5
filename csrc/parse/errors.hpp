// What the parser refuses, and the limits that it enforces.
#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

namespace pimfast::parse {

inline constexpr std::size_t kMaxLineBytes = 1 << 20;
inline constexpr std::size_t kMaxNameBytes = 4096;
inline constexpr std::size_t kMaxSites = 10'000;
inline constexpr std::size_t kMaxRegionNames = 10'000;
inline constexpr std::size_t kMaxKeys = 128;
inline constexpr std::size_t kMaxWords = 100'000;
// Of a file, and of all the trace lines read at once. Every position then fits in 32 bits.
inline constexpr std::int32_t kMaxLines = 1'000'000'000;

// A line that breaks the grammar. It is forgiven if it turns out to be where a run was killed.
struct Malformed : std::invalid_argument {
  using invalid_argument::invalid_argument;
};

// Input that is never forgiven, such as input beyond a limit.
struct Refused : std::invalid_argument {
  using invalid_argument::invalid_argument;
};

struct Problem {
  std::int32_t line;
  std::string cause;
};

// The only exception that leaves the parser for bad input.
struct ParseError : std::invalid_argument {
  explicit ParseError(const Problem& problem)
      : invalid_argument(problem.cause), line(problem.line) {}
  std::int32_t line;
};

// Quotes text from a log for a message: shortened, and without control characters.
inline std::string quote(std::string_view text) {
  constexpr std::size_t kShown = 60;
  std::string shown = "\"";
  for (const unsigned char c : text.substr(0, kShown)) shown += c < ' ' || c == 127 ? '?' : c;
  return shown + (text.size() > kShown ? "...\"" : "\"");
}

}  // namespace pimfast::parse
