// Reads the 64-bit words that an instrumented program writes to a pipe.
#pragma once

#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstring>
#include <functional>
#include <system_error>
#include <utility>
#include <vector>

namespace pimfast::kernel {

struct EndOfLog {};

class LogReader {
 public:
  // `report` gets the bytes of each read.
  LogReader(int descriptor, std::function<void(std::size_t)> report)
      : descriptor_(descriptor), report_(std::move(report)) {}

  // Both throw EndOfLog when the writers have gone.
  std::uint64_t peek() {
    if (next_ == filled_bytes_ / 8) refill();
    return words_[next_];
  }

  std::uint64_t take() {
    const std::uint64_t word = peek();
    ++next_;
    return word;
  }

 private:
  void refill() {
    char* const bytes = reinterpret_cast<char*>(words_.data());
    std::memmove(bytes, bytes + 8 * next_, filled_bytes_ % 8);
    filled_bytes_ %= 8;
    next_ = 0;
    while (filled_bytes_ < 8) {
      const auto got = read(descriptor_, bytes + filled_bytes_, 8 * words_.size() - filled_bytes_);
      if (got == 0) throw EndOfLog{};
      if (got < 0 && errno != EINTR) throw std::system_error(errno, std::generic_category());
      if (got < 0) continue;
      filled_bytes_ += got;
      report_(got);
    }
  }

  int descriptor_;
  std::function<void(std::size_t)> report_;
  std::vector<std::uint64_t> words_ = std::vector<std::uint64_t>(1 << 15);
  std::size_t filled_bytes_ = 0;
  std::size_t next_ = 0;
};

}  // namespace pimfast::kernel
