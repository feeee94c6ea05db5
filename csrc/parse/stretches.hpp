// The calls for which a setting of the log holds.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

namespace pimfast::parse {

class Stretches {
 public:
  using Ranges = std::vector<std::pair<std::int32_t, std::int32_t>>;

  // Says whether the setting holds from this call on.
  void set(bool holds, std::int32_t call) {
    if (holds == open_from_.has_value()) return;
    if (!holds && *open_from_ < call) ranges_.emplace_back(*open_from_, call);
    open_from_ = holds ? std::optional(call) : std::nullopt;
  }

  // Forgets the calls from this one on.
  void truncate(std::int32_t call) {
    while (!ranges_.empty() && ranges_.back().first >= call) ranges_.pop_back();
    if (!ranges_.empty()) ranges_.back().second = std::min(ranges_.back().second, call);
    if (open_from_) open_from_ = std::min(*open_from_, call);
  }

  const Ranges& ranges() const { return ranges_; }

 private:
  Ranges ranges_;
  std::optional<std::int32_t> open_from_;
};

}  // namespace pimfast::parse
