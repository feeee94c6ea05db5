// Turning a column of fixed-width words into category codes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace pimfast::columns {

// `words` and `known` are rows of `width_B` bytes. A word that is not known gets the code -1.
void encode_words(std::span<const char> words, std::span<const char> known, std::size_t width_B,
                  std::int32_t* codes);

}  // namespace pimfast::columns
