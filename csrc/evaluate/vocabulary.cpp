#include "evaluate/vocabulary.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

namespace pimfast::evaluate {
namespace {

constexpr std::size_t kKeyB = 16, kViewB = 16, kInlineB = 12;
constexpr std::uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
constexpr int kMultipliersTried = 32;

// The 16 bytes from `kKeyB - n` on keep the first `n` of a key.
constexpr auto kMasks = [] {
  std::array<unsigned char, 2 * kKeyB> masks{};
  std::fill_n(masks.begin(), kKeyB, 0xFF);
  return masks;
}();

template <typename Number>
Number read(const void* bytes) {
  Number number;
  std::memcpy(&number, bytes, sizeof number);
  return number;
}

}  // namespace

// Words in random order defeat the branch predictor unless each is found at its first place.
Vocabulary::Vocabulary(std::vector<std::string> words) : words_(std::move(words)) {
  const std::size_t n_places = std::bit_ceil(8 * words_.size() + 2);
  shift_ = 64 - static_cast<unsigned>(std::countr_zero(n_places));
  bool has_collision = true;
  for (int attempt = 0; has_collision && attempt < kMultipliersTried; ++attempt) {
    multiplier_ = kGoldenRatio * static_cast<std::uint64_t>(2 * attempt + 1);
    entries_.assign(n_places + words_.size() + 1, {});
    has_collision = false;
    for (std::int32_t code = 0; const std::string& word : words_) {
      const Key key = key_of(word, word.size());
      std::size_t place = place_of(key);
      for (; entries_[place].code >= 0; ++place) has_collision = true;
      entries_[place] = {key, code++};
    }
  }
}

inline Vocabulary::Key Vocabulary::key_of(std::string_view word, std::size_t n_readable) {
  const std::size_t n_kept = std::min(word.size(), kKeyB);
  char padded[kKeyB] = {};
  const char* bytes = word.data();
  if (n_readable < kKeyB) [[unlikely]] {
    std::copy_n(bytes, n_kept, padded);
    bytes = padded;
  }
  const unsigned char* mask = &kMasks[kKeyB - n_kept];
  return {read<std::uint64_t>(bytes) & read<std::uint64_t>(mask),
          read<std::uint64_t>(bytes + 8) & read<std::uint64_t>(mask + 8), word.size()};
}

inline std::size_t Vocabulary::place_of(const Key& key) const {
  return (key.head + std::rotl(key.tail, 29) + key.length) * multiplier_ >> shift_;
}

[[gnu::always_inline]] inline std::int32_t Vocabulary::code_of(std::string_view word,
                                                               std::size_t n_readable) const {
  const Key key = key_of(word, n_readable);
  for (const Entry* entry = &entries_[place_of(key)];; ++entry) {
    const auto& [head, tail, length] = entry->key;
    const bool is_alike = ((head ^ key.head) | (tail ^ key.tail) | (length ^ key.length)) == 0;
    if (is_alike && (length <= kKeyB || word == words_[entry->code])) [[likely]] {
      return entry->code;
    }
    if (entry->code < 0) return -1;
  }
}

template <typename Offset>
void Vocabulary::encode_offsets(const Column& text, std::size_t first, std::int32_t* codes,
                                std::size_t n) const {
  const auto* offsets = reinterpret_cast<const Offset*>(text.data);
  const auto end = static_cast<std::size_t>(offsets[text.end_row - text.first_row]);
  const char* characters = text.characters[0];
  for (std::size_t k = 0; k < n; ++k) {
    const auto start = static_cast<std::size_t>(offsets[first + k]);
    const auto length = static_cast<std::size_t>(offsets[first + k + 1]) - start;
    codes[k] = code_of({characters + start, length}, end - start);
  }
}

void Vocabulary::encode(const Column& text, std::size_t first_row, std::int32_t* codes,
                        std::size_t n) const {
  const std::size_t first = first_row - text.first_row;
  if (text.type == ElementType::text) return encode_offsets<std::int32_t>(text, first, codes, n);
  if (text.type == ElementType::large_text) {
    return encode_offsets<std::int64_t>(text, first, codes, n);
  }
  // A view has a length, and then the word itself or else a prefix, a buffer and an offset.
  const char* end = text.data + (text.end_row - text.first_row) * kViewB;
  const char* view = text.data + first * kViewB;
  for (std::size_t k = 0; k < n; ++k, view += kViewB) {
    const std::size_t length = read<std::uint32_t>(view);
    if (length <= kInlineB) {
      codes[k] = code_of({view + 4, length}, static_cast<std::size_t>(end - view - 4));
    } else {
      const char* buffer = text.characters[read<std::uint32_t>(view + 8)];
      codes[k] = code_of({buffer + read<std::uint32_t>(view + 12), length}, length);
    }
  }
}

}  // namespace pimfast::evaluate
