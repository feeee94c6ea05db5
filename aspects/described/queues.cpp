#include <map>
#include <mutex>
#include <set>

#include "call.hpp"

namespace pimfast {
namespace {

struct Queues {
  std::mutex mutex;
  std::map<const void*, int> numbers;
  std::set<int> freed;
  std::map<int, long> n_records;
};

// Never destroyed, since the application's own destructors may make calls.
Queues& queues() {
  static Queues& instance = *new Queues;
  return instance;
}

}  // namespace

int queue_number(const void* handle) {
  if (!handle) return 0;
  auto& [mutex, numbers, freed, n_records] = queues();
  const std::lock_guard lock(mutex);
  const auto [place, is_new] = numbers.try_emplace(handle, static_cast<int>(numbers.size()) + 1);
  if (is_new && !freed.empty()) place->second = freed.extract(freed.begin()).value();
  return place->second;
}

void forget_queue(const void* handle) {
  const std::lock_guard lock(queues().mutex);
  if (const auto entry = queues().numbers.extract(handle)) queues().freed.insert(entry.mapped());
}

long count_records(int queue, int n_more) {
  const std::lock_guard lock(queues().mutex);
  return queues().n_records[queue] += n_more;
}

}  // namespace pimfast
