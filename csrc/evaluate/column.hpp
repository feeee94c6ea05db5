// An input, as its owner stores it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>

// The numbers that are read in place: a name, the type, and Arrow's letter for it.
#define PIMFAST_NUMBER_TYPES(X) \
  X(float64, double, 'g')       \
  X(float32, float, 'f')        \
  X(int64, std::int64_t, 'l')   \
  X(uint64, std::uint64_t, 'L') \
  X(uint32, std::uint32_t, 'I') \
  X(int32, std::int32_t, 'i')   \
  X(uint16, std::uint16_t, 'S') \
  X(int16, std::int16_t, 's')   \
  X(uint8, std::uint8_t, 'C')   \
  X(int8, std::int8_t, 'c')

namespace pimfast::evaluate {

enum class ElementType : std::uint8_t {
#define X(name, ...) name,
  PIMFAST_NUMBER_TYPES(X)
#undef X
  // Arrow's booleans, and its three layouts of text.
  bits,
  text,
  large_text,
  text_views,
};

class Vocabulary;

// The rows from `first_row` up to `end_row`, aligned for their type. A stride of zero repeats one
// value for every row.
struct Column {
  const char* data;
  std::ptrdiff_t stride_B;
  ElementType type;
  // If not zero, the column holds codes, and one outside 0 to n_categories - 1 is an error.
  std::int64_t n_categories = 0;
  // Unless this is empty, the stored integers are positions in it.
  std::span<const std::int32_t> dictionary = {};
  std::size_t first_bit = 0;
  // Of text: the buffers of its characters, and the words that it may hold.
  const char* const* characters = nullptr;
  const Vocabulary* vocabulary = nullptr;
  std::size_t first_row = 0, end_row = std::numeric_limits<std::size_t>::max();
  const Column* next_chunk = nullptr;
};

struct IntegerRange {
  std::int32_t least, greatest;
};

}  // namespace pimfast::evaluate
