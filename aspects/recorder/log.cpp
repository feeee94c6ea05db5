#include "log.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <set>

namespace pimfast {
namespace {

const char* trace_path() {
  static const char* const path = getenv("PIMFAST_TRACE");
  return path;
}

int trace_file() {
  static const int file = open(trace_path(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  return file;
}

bool structures_a_line(unsigned char c) {
  return c <= ' ' || c == '|' || c == '@' || c == '%' || c == '=' || c == '[';
}

}  // namespace

bool on_main_thread() {
  thread_local const bool is_main = syscall(SYS_gettid) == getpid();
  return is_main;
}

bool is_recording() { return trace_path() != nullptr; }

bool is_postprocessed() {
  static const bool with_origins = getenv("PIMFAST_ORIGINS");
  return with_origins;
}

std::string as_word(std::string_view text) {
  constexpr std::string_view kHex = "0123456789ABCDEF";
  std::string word;
  for (const char c : text) {
    structures_a_line(c) ? word += {'%', kHex[c / 16], kHex[c % 16]} : word += c;
  }
  return word;
}

uint64_t now_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

uint64_t time_since_last_line_ns() {
  using namespace std::chrono;
  struct stat file;
  if (!is_postprocessed() || fstat(trace_file(), &file) != 0) return 0;
  const auto written = seconds(file.st_mtim.tv_sec) + nanoseconds(file.st_mtim.tv_nsec);
  const nanoseconds passed = system_clock::now().time_since_epoch() - written;
  return std::max(passed, nanoseconds(0)).count();
}

void give_up(const char* subject, const char* cause) {
  fprintf(stderr, "pimfast: error: cannot trace: %s: %s\n", subject, cause);
  _exit(EXIT_FAILURE);
}

void note_lack(const char* kind, std::string_view place) {
  static std::mutex mutex;
  static auto& noted = *new std::set<std::pair<std::string, std::string>>;
  const std::lock_guard lock(mutex);
  if (!is_recording() || !noted.emplace(kind, place).second) return;
  Line line;
  (line << "[##] pimfast | lacks=" << kind << " place=").word(place.substr(0, 512)).write();
}

// `pimfast trace` asks for the origin of each line, "WHO RANK ", to undo the interleaving of
// threads.
Line::Line(uint32_t rank, bool is_global) {
  if (!is_postprocessed()) return;
  if (current_callback) {
    *this << current_callback->id << " " << current_callback->rank_index << " ";
  } else if (is_global && on_main_thread()) {
    *this << "main - ";
  } else {
    *this << (on_main_thread() ? "main " : "thread ") << rank << " ";
  }
}

Line& Line::operator<<(std::string_view text) {
  if (text.size() > sizeof text_ - size_) give_up(trace_path(), "a line is longer than 8192 bytes");
  size_ += text.copy(text_ + size_, text.size());
  return *this;
}

Line& Line::operator<<(uint64_t number) {
  char digits[20];
  const char* end = std::to_chars(digits, digits + sizeof digits, number).ptr;
  return *this << std::string_view(digits, end - digits);
}

Line& Line::word(std::string_view text) {
  const bool is_plain = std::none_of(text.begin(), text.end(), structures_a_line);
  return is_plain ? *this << text : *this << as_word(text);
}

Line& Line::decimal(uint64_t thousandths) {
  const uint64_t fraction = thousandths % 1000;
  return *this << thousandths / 1000
               << (fraction < 10    ? ".00"
                   : fraction < 100 ? ".0"
                                    : ".")
               << fraction;
}

void Line::write() {
  *this << "\n";
  const int application_errno = errno;
  errno = ENOSPC;  // A short write sets none.
  if (trace_file() < 0 ||
      TEMP_FAILURE_RETRY(::write(trace_file(), text_, size_)) != static_cast<ssize_t>(size_)) {
    give_up(trace_path(), strerror(errno));
  }
  errno = application_errno;
}

}  // namespace pimfast
