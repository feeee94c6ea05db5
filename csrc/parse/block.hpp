#pragma once

#include <cstddef>
#include <utility>

namespace pimfast::parse {

// Memory that can grow. On Linux a large block grows by remapping its pages, so it is never copied
// and never needs twice its size, and it asks for huge pages, which fault far less often.
class Block {
 public:
  Block() = default;
  Block(Block&& other) noexcept { swap(other); }
  ~Block();

  void* data() const { return data_; }
  std::size_t bytes() const { return bytes_; }

  // Keeps the contents, and gives at least so many bytes.
  void grow(std::size_t bytes);

  void swap(Block& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(bytes_, other.bytes_);
  }

 private:
  void* data_ = nullptr;
  std::size_t bytes_ = 0;
};

}  // namespace pimfast::parse
