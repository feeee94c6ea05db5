#include "parse/block.hpp"

#include <cstdlib>
#include <cstring>
#include <new>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace pimfast::parse {

#ifdef __linux__
namespace {

constexpr std::size_t kLeastMappedBytes = 256 << 10;
constexpr std::size_t kHugePageBytes = 2 << 20;

void* map_pages(void* old, std::size_t old_bytes, std::size_t bytes) {
  const bool was_mapped = old_bytes >= kLeastMappedBytes;
  void* pages =
      was_mapped ? mremap(old, old_bytes, bytes, MREMAP_MAYMOVE)
                 : mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
  madvise(pages, bytes, MADV_HUGEPAGE);
  if (old && !was_mapped) {
    std::memcpy(pages, old, old_bytes);
    std::free(old);
  }
  return pages;
}

}  // namespace
#endif

Block::~Block() {
#ifdef __linux__
  if (bytes_ >= kLeastMappedBytes) {
    munmap(data_, bytes_);
    return;
  }
#endif
  std::free(data_);
}

void Block::grow(std::size_t bytes) {
#ifdef __linux__
  if (bytes >= kLeastMappedBytes) {
    bytes = (bytes + kHugePageBytes - 1) / kHugePageBytes * kHugePageBytes;
    data_ = map_pages(data_, bytes_, bytes);
    bytes_ = bytes;
    return;
  }
#endif
  void* grown = std::realloc(data_, bytes);
  if (!grown) throw std::bad_alloc();
  data_ = grown;
  bytes_ = bytes;
}

}  // namespace pimfast::parse
