// What hooks remember of an SDK's handles and addresses, from any thread.
#pragma once

#ifdef PIMFAST_DERIVING
#include "../derivation/described.hpp"
#else

#include <map>
#include <mutex>
#include <optional>
#include <utility>

namespace pimfast {

// `Tag` tells apart tables of the same kind of value.
template <class Value, class Tag = Value>
class Known {
 public:
  static void set(const void* key, Value value) {
    const std::lock_guard lock(table().mutex);
    table().values.insert_or_assign(key, std::move(value));
  }

  static void erase(const void* key) {
    const std::lock_guard lock(table().mutex);
    table().values.erase(key);
  }

  static std::optional<Value> at(const void* key) {
    const auto entry = at_or_before(key);
    return entry && entry->first == key ? std::optional(entry->second) : std::nullopt;
  }

  static std::optional<std::pair<const void*, Value>> at_or_before(const void* key) {
    const std::lock_guard lock(table().mutex);
    const auto after = table().values.upper_bound(key);
    if (after == table().values.begin()) return std::nullopt;
    return *std::prev(after);
  }

  static std::map<const void*, Value> all() {
    const std::lock_guard lock(table().mutex);
    return table().values;
  }

 private:
  struct Table {
    std::mutex mutex;
    std::map<const void*, Value> values;
  };

  // Never destroyed, since the application's own destructors may make calls.
  static Table& table() {
    static Table& instance = *new Table;
    return instance;
  }
};

}  // namespace pimfast

#endif
