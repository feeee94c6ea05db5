#include "evaluate/words.hpp"

#include <array>
#include <cstring>
#include <string_view>
#include <unordered_map>

namespace pimfast::evaluate {
namespace {

// Mixes 32-bit characters into a byte. It only picks a cache entry, so collisions are harmless.
std::uint8_t digest(const char* word, std::size_t width_B) {
  std::uint32_t mixed = 0;
  for (std::size_t offset = 0; offset + 4 <= width_B; offset += 4) {
    std::uint32_t character;
    std::memcpy(&character, word + offset, sizeof character);
    mixed = mixed * 33 + character;
  }
  return static_cast<std::uint8_t>(mixed * 0x9E3779B1U >> 24);
}

}  // namespace

void encode_words(std::span<const char> words, std::span<const char> known, std::size_t width_B,
                  std::int32_t* codes) {
  std::unordered_map<std::string_view, std::int32_t> code_of;
  for (std::size_t offset = 0; offset < known.size(); offset += width_B) {
    code_of.try_emplace({&known[offset], width_B}, static_cast<std::int32_t>(offset / width_B));
  }
  std::array<std::int32_t, 256> recent;
  recent.fill(-1);
  for (std::size_t offset = 0; offset < words.size(); offset += width_B) {
    const char* word = &words[offset];
    std::int32_t& code = recent[digest(word, width_B)];
    if (code < 0 || std::memcmp(word, &known[code * width_B], width_B) != 0) {
      const auto found = code_of.find({word, width_B});
      code = found == code_of.end() ? -1 : found->second;
    }
    *codes++ = code;
  }
}

}  // namespace pimfast::evaluate
