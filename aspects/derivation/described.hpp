// What the stand-in of a described SDK is written with. It takes the place of known.hpp's tables.
#pragma once

#include <optional>
#include <type_traits>
#include <utility>

#include "report.h"

extern "C" void* malloc(size_t) noexcept;

namespace pimfast {

template <class Value, class Tag = Value>
class Known {
 public:
  static void set(const void* key, Value value) {
    if constexpr (std::is_trivially_copyable_v<Value>) entry(key) = {true, value};
  }

  static void erase(const void* key) { entry(key).is_set = false; }

  static std::optional<Value> at(const void* key) {
    if (entry(key).is_set) return entry(key).value;
    return std::nullopt;
  }

  // A pointer into an allocation has that one's entry, and is taken to stay within it.
  static std::optional<std::pair<const void*, Value>> at_or_before(const void* key) {
    if (entry(key).is_set) return std::pair(key, entry(key).value);
    return std::nullopt;
  }

 private:
  struct Entry {
    bool is_set;
    Value value;
  };

  static Entry& entry(const void* key) {
    static char table;
    return *static_cast<Entry*>(pimfast_shadow(key, &table));
  }
};

template <class Value>
void report(const char* name, Value value) {
  if constexpr (std::is_arithmetic_v<Value> || std::is_enum_v<Value>) {
    pimfast_number(name, static_cast<int64_t>(value));
  } else if constexpr (std::is_convertible_v<Value, const char*>) {
    pimfast_word(name, value);
  }
}

// What a call does to an argument: it hands out a new handle, or writes to a buffer.
template <class Argument>
void fill_in(Argument& argument) {
  if constexpr (std::is_pointer_v<Argument>) {
    using Target = std::remove_pointer_t<Argument>;
    if constexpr (std::is_pointer_v<Target> && !std::is_const_v<Target>) {
      if (argument) *argument = reinterpret_cast<Target>(malloc(1));
    } else if constexpr (std::is_same_v<Target, int>) {
      if (argument) *argument = 0;  // Its status.
    } else if constexpr (!std::is_const_v<Target> && !std::is_function_v<Target>) {
      pimfast_overwrite(argument);
    }
  }
}

template <class Result>
Result success(bool is_status) {
  if constexpr (std::is_pointer_v<Result>) return reinterpret_cast<Result>(malloc(1));
  Result result{};
  if (!is_status) pimfast_overwrite(&result);
  return result;
}

}  // namespace pimfast
