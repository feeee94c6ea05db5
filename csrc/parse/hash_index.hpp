#pragma once

#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

#include "parse/buffer.hpp"

namespace pimfast::parse {

inline std::uint64_t mix(std::uint64_t bits) {
  const auto product = static_cast<__uint128_t>(bits) * 0x9e3779b97f4a7c15;
  return static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64);
}

inline std::uint64_t hash_text(std::string_view text) {
  std::uint64_t hash = text.size();
  std::uint64_t word = 0;
  if (text.size() < sizeof word) {
    for (const unsigned char c : text) word = word << 8 | c;
    return mix(mix(word) ^ hash);
  }
  const char* last = text.data() + text.size() - sizeof word;
  for (const char* at = text.data(); at < last; at += sizeof word) {
    std::memcpy(&word, at, sizeof word);
    hash = mix(hash ^ word);
  }
  std::memcpy(&word, last, sizeof word);
  return mix(hash ^ word);
}

// Compares texts of one size without calling memcmp, which costs more than a short key does.
inline bool same_bytes(const char* a, const char* b, std::size_t size) {
  constexpr std::size_t kWord = 8;
  if (size < kWord) return std::memcmp(a, b, size) == 0;
  for (std::size_t at = 0; at + kWord < size; at += kWord) {
    if (std::memcmp(a + at, b + at, kWord) != 0) return false;
  }
  return std::memcmp(a + size - kWord, b + size - kWord, kWord) == 0;
}

// Numbers distinct items from zero. The caller stores them, and says whether two are equal.
class HashIndex {
 public:
  HashIndex() { slots_.resize(256); }

  // Returns the number of the item that `matches`, or else calls `store` and gives a new number.
  template <typename Matches, typename Store>
  std::int32_t find_or_add(std::uint64_t hash, Matches matches, Store store) {
    if (4 * static_cast<std::size_t>(count_) >= 3 * slots_.size()) grow();
    const auto tag = static_cast<std::uint32_t>(hash >> 32);
    for (std::size_t at = home(tag);; at = next(at)) {
      Slot& slot = slots_[at];
      if (slot.item < 0) {
        store();
        slot = {tag, count_};
        return count_++;
      }
      if (slot.tag == tag && matches(slot.item)) return slot.item;
    }
  }

  void prefetch(std::uint64_t hash) const { __builtin_prefetch(&slots_[home(hash >> 32)]); }

 private:
  struct Slot {
    std::uint32_t tag = 0;
    std::int32_t item = -1;
  };

  // Slots lie in the order of their tags, so growing reads and writes memory in sequence.
  std::size_t home(std::uint32_t tag) const { return tag * slots_.size() >> 32; }
  std::size_t next(std::size_t at) const { return (at + 1) & (slots_.size() - 1); }

  void grow() {
    Buffer<Slot> old;
    old.swap(slots_);
    slots_.resize(old.size() * 2);
    for (const Slot& slot : std::span(old.data(), old.size())) {
      if (slot.item < 0) continue;
      std::size_t at = home(slot.tag);
      while (slots_[at].item >= 0) at = next(at);
      slots_[at] = slot;
    }
  }

  Buffer<Slot> slots_;
  std::int32_t count_ = 0;
};

}  // namespace pimfast::parse
