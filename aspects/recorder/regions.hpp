// What an application marks through pimfast.h.
#pragma once

#include "log.hpp"
#include "sensors.hpp"

namespace pimfast {

// Adds ".KERNEL" if the application has named one.
void add_kernel_name(Line& line);
// This process uses the SDK, so its sensor readings belong in the trace.
void note_activity();

// A kernel or a region of an SDK's own, with its readings. Unlike pimfast's regions, these nest.
class Span {
 public:
  // It starts at once. `depth` is the number of regions that are open round it.
  Span(const char* kind, std::string_view label, size_t depth);

  void stop();
  void write() const;

 private:
  const char* kind_;
  std::string label_;
  size_t depth_;
  Sensors::Moment start_, stop_;
};

}  // namespace pimfast
