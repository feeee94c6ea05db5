#include "evaluate/arrow.hpp"

#include <algorithm>
#include <string_view>

#include "evaluate/dispatch.hpp"
#include "evaluate/reading.hpp"

namespace pimfast::evaluate {

// The three layouts are fixed by https://arrow.apache.org/docs/format/CDataInterface.html.
struct ArrowSchema {
  const char *format, *name, *metadata;
  std::int64_t flags, n_children;
  ArrowSchema **children, *dictionary;
  void (*release)(ArrowSchema*);
  void* private_data;
};

struct ArrowArray {
  std::int64_t length, null_count, offset, n_buffers, n_children;
  const char* const* buffers;
  ArrowArray **children, *dictionary;
  void (*release)(ArrowArray*);
  void* private_data;
};

namespace {

struct ArrowArrayStream {
  int (*get_schema)(ArrowArrayStream*, ArrowSchema*);
  int (*get_next)(ArrowArrayStream*, ArrowArray*);
  const char* (*get_last_error)(ArrowArrayStream*);
  void (*release)(ArrowArrayStream*);
  void* private_data;
};

struct Layout {
  std::string_view format;
  ElementType type;
  std::size_t stride_B;
};

template <char kLetter>
constexpr char kText[] = {kLetter, 0};

constexpr Layout kLayouts[] = {
#define X(name, Element, letter) {kText<letter>, ElementType::name, sizeof(Element)},
    PIMFAST_NUMBER_TYPES(X)
#undef X
        {"b", ElementType::bits, 0},
    {"u", ElementType::text, 4},
    {"U", ElementType::large_text, 8},
    {"vu", ElementType::text_views, 16},
};

template <typename Released>
std::shared_ptr<Released> make_released() {
  return {new Released{}, [](Released* own) {
            if (own->release) own->release(own);
            delete own;
          }};
}

bool has_gaps(const ArrowArray& array) {
  const char* validity = array.buffers[0];
  if (array.null_count >= 0 || validity == nullptr) return array.null_count > 0;
  for (std::int64_t bit = array.offset; bit < array.offset + array.length; ++bit) {
    if (!(validity[bit / 8] >> bit % 8 & 1)) return true;
  }
  return false;
}

}  // namespace

ArrowColumn::ArrowColumn(void* erased, const std::vector<std::string>& words,
                         std::span<const std::int32_t> dictionary)
    : vocabulary_(words), n_categories_(std::ssize(words)), given_dictionary_(dictionary) {
  auto* stream = static_cast<ArrowArrayStream*>(erased);
  const auto schema = make_released<ArrowSchema>();
  if (stream->get_schema(stream, schema.get()) != 0) return;
  while (true) {
    ArrowArray& array = *arrays_.emplace_back(make_released<ArrowArray>());
    if (stream->get_next(stream, &array) != 0) return;
    if (array.release == nullptr) break;
    if (array.length > 0 && !add_chunk(*schema, array)) return;
  }
  is_readable_ = !chunks_.empty();
}

bool ArrowColumn::add_chunk(const ArrowSchema& schema, const ArrowArray& array) {
  Column chunk{};
  if (!describe(schema, array, chunk)) return false;
  chunk.n_categories = n_categories_;
  chunk.dictionary = given_dictionary_;
  chunk.first_row = n_rows();
  chunk.end_row += chunk.first_row;
  if (schema.dictionary != nullptr) {
    Column entries{};
    if (!describe(*schema.dictionary, *array.dictionary, entries)) return false;
    std::vector<std::int32_t>& values = dictionaries_.emplace_back(entries.end_row);
    const Kernels& kernels = *supported_kernels().front();
    if (values.empty() || !read_integers(kernels, entries, 0, values.size(), values.data())) {
      return false;
    }
    chunk.dictionary = values;
  }
  Column* previous = chunks_.empty() ? nullptr : &chunks_.back();
  chunks_.push_back(chunk);
  if (previous) previous->next_chunk = &chunks_.back();
  return true;
}

bool ArrowColumn::describe(const ArrowSchema& schema, const ArrowArray& array,
                           Column& column) const {
  const auto* layout = std::ranges::find(kLayouts, schema.format, &Layout::format);
  if (layout == std::end(kLayouts) || has_gaps(array)) return false;
  const bool is_text = layout->type > ElementType::bits;
  if (is_text && n_categories_ == 0) return false;
  const auto offset = static_cast<std::size_t>(array.offset);
  column.data = array.buffers[1] + offset * layout->stride_B;
  column.stride_B = static_cast<std::ptrdiff_t>(layout->stride_B);
  column.type = layout->type;
  column.first_bit = offset;
  column.characters = array.buffers + 2;
  column.vocabulary = &vocabulary_;
  column.end_row = static_cast<std::size_t>(array.length);
  const std::size_t alignment_B = std::clamp<std::size_t>(layout->stride_B, 1, 8);
  return reinterpret_cast<std::uintptr_t>(column.data) % alignment_B == 0;
}

}  // namespace pimfast::evaluate
