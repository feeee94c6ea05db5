// Cutting a stream into lines, and finding the trace marks in them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace pimfast::parse {

inline bool is_space(char c) { return c == ' ' || c == '\t'; }

// An SDK without a prefix has no name that is sure to be a call's.
inline bool has_prefix(std::string_view name, std::string_view call_prefix) {
  return !call_prefix.empty() && name.starts_with(call_prefix);
}

inline std::string_view trim(std::string_view text) {
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

// Yields lines without their ends and colour codes, from chunks that may be cut anywhere.
// A lone carriage return ends a line too, but only line feeds are counted, as in an editor.
class LineSplitter {
 public:
  // The chunk must stay alive until next() returns nothing.
  void feed(std::string_view chunk);
  std::optional<std::string_view> next();
  // What follows the last line end.
  std::string_view unfinished();
  std::int32_t line() const { return line_; }

 private:
  std::string_view without_escapes(std::string_view text);
  void keep(std::string_view part);

  std::string_view rest_;
  bool has_returns_ = false;
  bool has_escapes_ = false;
  std::string pending_;
  std::string cleaned_;
  std::int32_t line_ = 1;
  bool at_new_line_ = false;
};

enum class Mark : char { kCall = ':', kOpen = '>', kRepeat = '-', kClose = '<', kSetting = '#' };

struct TraceLine {
  Mark mark;
  std::string_view body;
};

// Returns the first trace line in `text`, which may follow a timestamp or other program output.
std::optional<TraceLine> find_trace_line(std::string_view text, std::string_view call_prefix);

}  // namespace pimfast::parse
