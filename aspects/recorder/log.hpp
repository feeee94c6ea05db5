// The trace file, which $PIMFAST_TRACE names.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace pimfast {

bool is_recording();
// Whether `pimfast trace` reads the lines before they go into a log.
bool is_postprocessed();
// The text with %XX for the characters that structure a line.
std::string as_word(std::string_view text);
uint64_t now_ns();
// The time since any process last wrote to the trace, or since `pimfast trace` began the run.
uint64_t time_since_last_line_ns();
bool on_main_thread();
// A trace with lines missing would teach a wrong model, so the program ends instead.
[[noreturn]] void give_up(const char* subject, const char* cause);

// Records, once, that the trace lacks something of a kind that pimfast/_parse/omissions.py knows.
void note_lack(const char* kind, std::string_view place);

// The callback that this thread is in.
struct CallbackRun {
  std::string id;
  uint32_t rank_index;
  bool blocking;
  bool is_single = false;
};
inline thread_local const CallbackRun* current_callback = nullptr;

// One line. A single write appends it, so neither other threads nor a crash can tear it.
class Line {
 public:
  // For a call: the first rank that it touches, and whether it concerns more than that one.
  explicit Line(uint32_t rank = 0, bool is_global = true);

  Line& operator<<(std::string_view text);
  Line& operator<<(uint64_t number);
  // Adds text of the application's, with %XX for the characters that structure a line.
  Line& word(std::string_view text);
  // Adds `thousandths / 1000` with three decimals.
  Line& decimal(uint64_t thousandths);
  void write();

 private:
  char text_[8192];
  size_t size_ = 0;
};

}  // namespace pimfast
