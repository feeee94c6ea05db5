#pragma once

#include <cstdint>
#include <optional>

#include "parse/log.hpp"

namespace pimfast::parse {

// Pairs the markers of one file into runs, and takes broken runs out of the log again.
class RegionTracker {
 public:
  RegionTracker(Log& log, Warnings& warnings, std::int32_t file);

  void open(std::int32_t marker, std::int32_t line);
  void repeat(std::int32_t marker, std::int32_t line);
  void close(std::int32_t marker, std::int32_t measurements, std::int32_t line);

  // Reports a malformed line. A killed run leaves one behind, so in a region it is an error only
  // once that region closes. `is_cut` says that the line is known to have no proper end.
  void damage(Problem problem, bool is_cut);
  void finish();

  bool is_open() const { return open_.has_value(); }

 private:
  void begin(std::int32_t marker, std::int32_t line);
  void abandon();
  void end_gap();
  void drop_calls_from(std::int32_t start);
  void check_name(std::int32_t marker, std::int32_t line);
  const std::string& name_of(std::int32_t marker);

  Log& log_;
  Warnings& warnings_;
  std::int32_t file_;
  std::size_t runs_before_, remarks_before_run_ = 0;
  std::optional<Run> open_;
  bool lacks_opening_ = false;
  std::optional<Problem> damage_;
  bool damage_is_cut_ = false;
  std::int32_t gap_start_;
  bool gap_follows_run_ = false;
};

}  // namespace pimfast::parse
