#pragma once

#include <algorithm>
#include <cstddef>
#include <type_traits>
#include <utility>

#include "parse/block.hpp"

namespace pimfast::parse {

// A growing array for columns that may be large. NumPy can adopt it.
template <typename T>
class Buffer {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  Buffer() = default;
  Buffer(Buffer&& other) noexcept { swap(other); }

  std::size_t size() const { return size_; }
  T* data() const { return static_cast<T*>(block_.data()); }
  T& operator[](std::size_t index) const { return data()[index]; }

  void push_back(const T& value) {
    if (size_ == capacity()) block_.grow((size_ + size_ / 2 + 256) * sizeof(T));
    data()[size_++] = value;
  }

  void resize(std::size_t size, const T& filler = {}) {
    if (size > capacity()) block_.grow(size * sizeof(T));
    if (size > size_) std::fill(data() + size_, data() + size, filler);
    size_ = size;
  }

  void swap(Buffer& other) noexcept {
    block_.swap(other.block_);
    std::swap(size_, other.size_);
  }

 private:
  std::size_t capacity() const { return block_.bytes() / sizeof(T); }

  Block block_;
  std::size_t size_ = 0;
};

}  // namespace pimfast::parse
