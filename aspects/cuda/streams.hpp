// What the tracer knows of streams and events.
#pragma once

#include <atomic>
#include <optional>

#include "../described/call.hpp"
#include "../described/known.hpp"
#include "types.hpp"

namespace {

using Records = pimfast::Known<pimfast::Record>;
using StreamFlags = pimfast::Known<unsigned>;

constexpr unsigned kNonBlockingFlag = 1;
const Stream kLegacyStream = reinterpret_cast<Stream>(1);
const Stream kPerThreadStream = reinterpret_cast<Stream>(2);

// In the functions whose names have a suffix, the null handle is the thread's own stream.
Stream meant(Stream stream) {
  WHEN_RUN(if (!stream && pimfast::has_suffix) return kPerThreadStream);
  return stream;
}

int queue(Stream stream) {
  static thread_local char own_stream;
  if (meant(stream) == kPerThreadStream) return pimfast::queue_number(&own_stream);
  return stream == kLegacyStream ? 0 : pimfast::queue_number(stream);
}

// For a call that names no stream.
std::optional<int> queue() { return meant(nullptr) ? std::optional(queue(nullptr)) : std::nullopt; }

void note_stream(Stream stream, unsigned flags) {
  queue(stream);
  StreamFlags::set(stream, flags);
}

// A program without such streams logs nothing of them.
std::optional<bool> independent(Stream stream) {
  static std::atomic<bool> has_any = false;
  const bool is_independent = StreamFlags::at(stream).value_or(0) & kNonBlockingFlag;
  if (is_independent) has_any = true;
  return has_any ? std::optional(is_independent) : std::nullopt;
}

void note_event(const void* event, Stream stream) {
  WHEN_RUN(Records::set(event, pimfast::Record::made_in(queue(stream))));
}

// An event that was never recorded is taken to lie before the first record of the default stream.
pimfast::Record record_of(const void* event) {
  return Records::at(event).value_or(pimfast::Record{});
}

std::optional<int> queue_of(const void* event) { return record_of(event).queue; }

std::optional<long> n_later_records(const void* event) { return record_of(event).n_later(); }

}  // namespace
