#pragma once

#include <cstddef>
#include <cstdlib>
#include <new>
#include <type_traits>
#include <utility>

namespace pimfast::parse {

// A growing array. Unlike std::vector it grows with realloc, which moves large blocks by remapping
// their pages, so a column never needs twice its size. NumPy can adopt the result.
template <typename T>
class Buffer {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  Buffer() = default;
  Buffer(Buffer&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)),
        size_(std::exchange(other.size_, 0)),
        capacity_(std::exchange(other.capacity_, 0)) {}
  ~Buffer() { std::free(data_); }

  std::size_t size() const { return size_; }
  T* data() { return data_; }
  T& operator[](std::size_t index) { return data_[index]; }
  const T& operator[](std::size_t index) const { return data_[index]; }

  void push_back(const T& value) {
    if (size_ == capacity_) grow();
    data_[size_++] = value;
  }

  void resize(std::size_t size, const T& filler = {}) {
    while (size_ < size) push_back(filler);
    size_ = size;
  }

 private:
  void grow() {
    const std::size_t capacity = capacity_ + capacity_ / 2 + 256;
    void* grown = std::realloc(data_, capacity * sizeof(T));
    if (!grown) throw std::bad_alloc();
    data_ = static_cast<T*>(grown);
    capacity_ = capacity;
  }

  T* data_ = nullptr;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
};

}  // namespace pimfast::parse
