// Which events a command waits for.
#pragma once

#include <algorithm>
#include <map>
#include <optional>

#include "../described/call.hpp"
#include "../described/known.hpp"
#include "runtime.hpp"

namespace {

using Records = pimfast::Known<pimfast::Record>;

void note_event(const Event* event, Queue queue) {
  WHEN_RUN(if (event) Records::set(*event, pimfast::Record::made_in(pimfast::queue_number(queue))));
}

std::optional<bool> records(const Event* event) {
  return event ? std::optional(true) : std::nullopt;
}

// One of the two queues that a log can name for a list of events, with the latest of its events.
struct Awaited {
  std::optional<int> queue;
  std::optional<long> n_later;
};

// A queue of -1 stands for all. A command comes after those of its `own` queue in any case.
Awaited awaited(unsigned n_events, const Event* events, Queue own, size_t position = 0) {
#ifdef PIMFAST_DERIVING
  return {};
#else
  std::map<int, long> n_later;
  for (unsigned index = 0; events && index < n_events; ++index) {
    const pimfast::Record record = Records::at(events[index]).value_or(pimfast::Record{-1, 0});
    long& least = n_later.try_emplace(record.queue, record.n_later()).first->second;
    least = std::min(least, record.n_later());
  }
  if (own) n_later.erase(pimfast::queue_number(own));
  if (n_later.count(-1) || n_later.size() > (own ? 2 : 1))
    return position ? Awaited{} : Awaited{-1};
  if (position >= n_later.size()) return {};
  const auto [queue, count] = *std::next(n_later.begin(), position);
  return {queue, count};
#endif
}

// Whether clGetEventInfo has told the host that a command is done.
bool tells_of_end(unsigned question, const void* answer) {
  constexpr unsigned kExecutionStatus = 0x11D3;
  return question == kExecutionStatus && answer && *static_cast<const int*>(answer) == 0;
}

}  // namespace
