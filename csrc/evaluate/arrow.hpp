// A column that is handed over through Arrow's C stream interface, which needs no library.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "evaluate/column.hpp"
#include "evaluate/vocabulary.hpp"

namespace pimfast::evaluate {

struct ArrowArray;
struct ArrowSchema;

class ArrowColumn {
 public:
  // Reads `stream`, an ArrowArrayStream. A number has no `words`. Unless `dictionary` is empty,
  // the stored integers are positions in it, and it must outlive the column.
  ArrowColumn(void* stream, const std::vector<std::string>& words,
              std::span<const std::int32_t> dictionary);
  ArrowColumn(const ArrowColumn&) = delete;

  // Null if the column has gaps, or a type that is not read in place.
  const Column* first_chunk() const { return is_readable_ ? &chunks_.front() : nullptr; }
  std::size_t n_rows() const { return chunks_.empty() ? 0 : chunks_.back().end_row; }

 private:
  bool add_chunk(const ArrowSchema& schema, const ArrowArray& array);
  bool describe(const ArrowSchema& schema, const ArrowArray& array, Column& column) const;

  const Vocabulary vocabulary_;
  const std::int64_t n_categories_;
  const std::span<const std::int32_t> given_dictionary_;
  std::vector<std::shared_ptr<ArrowArray>> arrays_;
  // Chunks point to each other and to dictionaries, which a deque leaves in place.
  std::deque<Column> chunks_;
  std::deque<std::vector<std::int32_t>> dictionaries_;
  bool is_readable_ = false;
};

}  // namespace pimfast::evaluate
