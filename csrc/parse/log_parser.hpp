// The streaming parser of dfatool-format logs.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "parse/fields.hpp"
#include "parse/lines.hpp"
#include "parse/log.hpp"
#include "parse/regions.hpp"

namespace pimfast::parse {

using Pairs = std::vector<std::pair<std::string, std::variant<double, std::string>>>;

struct FileReport {
  std::int32_t trace_lines = 0;
  Warnings warnings;
};

// Reads files one after another into one Log. After a ParseError it must not be used again.
class LogParser {
 public:
  // A word is an error as the value of one of `numeric_keys`. A name that begins with
  // `call_prefix` is a call's, wherever it stands.
  LogParser(KeySet numeric_keys, std::optional<KeySet> kept_measurements, std::string call_prefix);
  LogParser(const LogParser&) = delete;

  // Reads the next part of the current file, which may be cut anywhere.
  void feed(std::string_view chunk);
  // Adds a call that was read from a table.
  void add_call(std::string_view site, const Pairs& arguments, const Pairs& measurements,
                std::int32_t line);
  FileReport end_file();

  Log& log() { return log_; }

 private:
  void read_line(std::string_view text, bool is_last);
  void read_trace_line(const TraceLine& line, bool is_last);
  bool skips_summary(std::string_view body);
  void read_call(std::string_view body);
  void read_marker(const TraceLine& line, bool is_last);
  std::int32_t read_marker_fields(const TraceLine& line);
  void read_setting(std::string_view body);
  std::string_view read_fields(FieldReader& reader, std::string_view text, std::int32_t owner);
  void count_trace_line();
  void warn_of_missing_line_end();

  KeySet numeric_keys_;
  std::optional<KeySet> kept_measurements_;
  std::string call_prefix_;
  Log log_;
  FieldReader arguments_, call_measurements_, parameters_, run_measurements_;

  std::int32_t file_ = 0;
  std::int32_t trace_lines_ = 0;
  FileReport report_;
  bool file_has_regions_ = false;
  bool file_has_summaries_ = false;
  LineSplitter lines_;
  std::optional<RegionTracker> regions_;
  // The pairs of the host's times for the next closing marker.
  std::string host_times_;
  std::string last_marker_text_;
  std::int32_t last_marker_ = 0;
};

}  // namespace pimfast::parse
