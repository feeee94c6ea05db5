#include "parse/regions.hpp"

#include <algorithm>
#include <string>
#include <utility>

namespace pimfast::parse {

RegionTracker::RegionTracker(Log& log, Warnings& warnings, std::int32_t file)
    : log_(log),
      warnings_(warnings),
      file_(file),
      runs_before_(log.runs.size()),
      gap_start_(log.call_count()) {}

void RegionTracker::open(std::int32_t marker, std::int32_t line) {
  if (open_) abandon();
  end_gap();
  begin(marker, line);
}

void RegionTracker::repeat(std::int32_t marker, std::int32_t line) {
  if (!open_) {
    begin(marker, line);
    lacks_opening_ = true;
  }
  check_name(marker, line);
  open_->repetition = marker;
  log_.repetition_starts.push_back(log_.call_count());
}

void RegionTracker::close(std::int32_t marker, std::int32_t measurements, std::int32_t line) {
  if (damage_) throw ParseError(*damage_);
  if (!open_ || lacks_opening_) {
    if (!open_) begin(marker, line);
    lacks_opening_ = true;
    return abandon();
  }
  check_name(marker, line);
  open_->closing = marker;
  open_->measurements = measurements;
  open_->stop = open_->gap_stop = gap_start_ = log_.call_count();
  open_->repetitions_stop = static_cast<std::int32_t>(log_.repetition_starts.size());
  log_.runs.push_back(*open_);
  open_.reset();
  gap_follows_run_ = true;
}

void RegionTracker::damage(Problem problem, bool is_cut) {
  if (damage_) throw ParseError(*damage_);
  if (open_) {
    damage_ = std::move(problem);
    damage_is_cut_ = is_cut;
  } else if (is_cut) {
    warnings_.add({problem.line, "the line was cut short, and is left out"});
  } else {
    throw ParseError(problem);
  }
}

void RegionTracker::finish() {
  if (damage_ && !damage_is_cut_ && log_.runs.size() == runs_before_) throw ParseError(*damage_);
  if (open_) abandon();
  end_gap();
  log_.simulated.set(false, log_.call_count());
  log_.awaited.set(false, log_.call_count());
}

void RegionTracker::begin(std::int32_t marker, std::int32_t line) {
  remarks_before_run_ = log_.remarks.size();
  open_ = Run{};
  open_->opening = marker;
  open_->repetition = -1;
  open_->start = log_.call_count();
  open_->gap_start = gap_start_;
  open_->repetitions_start = static_cast<std::int32_t>(log_.repetition_starts.size());
  open_->file = file_;
  open_->line = line;
}

void RegionTracker::abandon() {
  std::string cause = "a run of " + quote(name_of(open_->opening));
  cause += lacks_opening_ ? " has no [>>] line (regions do not nest)" : " never closes";
  cause += ", and is left out";
  if (damage_) cause += " (line " + std::to_string(damage_->line) + ": " + damage_->cause + ")";
  warnings_.add({open_->line, cause});

  // Without an opening, no call since the last run is known to lie outside a region.
  drop_calls_from(lacks_opening_ ? gap_start_ : open_->start);
  log_.repetition_starts.resize(open_->repetitions_start);
  log_.remarks.resize(remarks_before_run_);
  gap_start_ = log_.call_count();
  gap_follows_run_ = lacks_opening_ = false;
  open_.reset();
  damage_.reset();
}

void RegionTracker::end_gap() {
  if (gap_follows_run_) log_.runs[log_.runs.size() - 1].gap_stop = log_.call_count();
  gap_follows_run_ = false;
}

void RegionTracker::drop_calls_from(std::int32_t start) {
  log_.complete_last_call();
  log_.dropped_calls = true;
  log_.call_events.resize(start);
  log_.call_measurements.truncate(start);
  log_.simulated.truncate(start);
  log_.awaited.truncate(start);
}

void RegionTracker::check_name(std::int32_t marker, std::int32_t line) {
  if (log_.markers.owners()[marker] == log_.markers.owners()[open_->opening]) return;
  throw ParseError({line, "the marker names " + quote(name_of(marker)) + ", but line " +
                              std::to_string(open_->line) + " opened " +
                              quote(name_of(open_->opening)) +
                              "; use one name for a region, and do not nest regions"});
}

const std::string& RegionTracker::name_of(std::int32_t marker) {
  return log_.region_names.texts()[log_.markers.owners()[marker]];
}

}  // namespace pimfast::parse
