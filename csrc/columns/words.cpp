#include "columns/words.hpp"

#include <array>
#include <cstring>
#include <string_view>
#include <unordered_map>
#include <utility>

namespace pimfast::columns {
namespace {

constexpr std::size_t kCharacterB = 4;
constexpr std::size_t kMaxUnrolledCharacters = 16;

// Mixes characters into a byte. It only picks a cache entry, so collisions are harmless.
inline std::uint8_t digest(const char* word, std::size_t width_B) {
  std::uint32_t mixed = 0;
  for (std::size_t offset = 0; offset + kCharacterB <= width_B; offset += kCharacterB) {
    std::uint32_t character;
    std::memcpy(&character, word + offset, kCharacterB);
    mixed = mixed * 33 + character;
  }
  return static_cast<std::uint8_t>(mixed * 0x9E3779B1U >> 24);
}

// With a width that the compiler knows, hashing and comparing take a few instructions.
template <std::size_t kCharacters>
void encode(std::span<const char> words, std::span<const char> known, std::size_t any_width_B,
            std::int32_t* codes) {
  const std::size_t width_B = kCharacters > 0 ? kCharacters * kCharacterB : any_width_B;
  std::unordered_map<std::string_view, std::int32_t> code_of;
  for (std::size_t offset = 0; offset < known.size(); offset += width_B) {
    code_of.try_emplace({&known[offset], width_B}, static_cast<std::int32_t>(offset / width_B));
  }
  std::array<std::int32_t, 256> recent;
  recent.fill(-1);
  for (std::size_t offset = 0; offset < words.size(); offset += width_B) {
    const char* word = &words[offset];
    std::int32_t& code = recent[digest(word, width_B)];
    if (code < 0 || std::memcmp(word, &known[code * width_B], width_B) != 0) [[unlikely]] {
      const auto found = code_of.find({word, width_B});
      code = found == code_of.end() ? -1 : found->second;
    }
    *codes++ = code;
  }
}

template <std::size_t... kCharacters>
constexpr auto encoders(std::index_sequence<kCharacters...>) {
  return std::array{encode<kCharacters>...};
}

}  // namespace

void encode_words(std::span<const char> words, std::span<const char> known, std::size_t width_B,
                  std::int32_t* codes) {
  constexpr auto kEncoders = encoders(std::make_index_sequence<kMaxUnrolledCharacters + 1>());
  const bool is_unrolled = width_B % kCharacterB == 0 && width_B / kCharacterB < kEncoders.size();
  kEncoders[is_unrolled ? width_B / kCharacterB : 0](words, known, width_B, codes);
}

}  // namespace pimfast::columns
