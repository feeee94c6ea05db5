#include "ending.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <string>

#include "../recorder/log.hpp"
#include "../recorder/process.hpp"

namespace pimfast {
namespace {

std::atomic<pid_t> watched = 0;

// They have a file of their own, because the trace's last change marks the end of the last call.
void add_lines(const std::string& lines) {
  const char* path = getenv("PIMFAST_ENDINGS");
  const int file = path ? open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666) : -1;
  if (file < 0) return;
  if (write(file, lines.data(), lines.size()) < 0) give_up(path, "writing failed");
  close(file);
}

[[gnu::destructor]] void note_loaded_files() {
  std::string lines;
  for (const std::string& file : loaded_files()) lines += "loaded " + as_word(file) + "\n";
  add_lines(lines);
}

}  // namespace

void watch_process() {
  const pid_t process = getpid(), former = watched.exchange(process);
  if (former == process) return;
  add_lines("began " + std::to_string(process) + "\n");
  note_loaded_files();
  // A child of a fork has its parent's handler.
  if (!former) on_exit([](int status, void*) { note_end(status); }, nullptr);
}

void note_end(int status) {
  if (watched != getpid()) return;
  watched = -1;
  add_lines("ended " + std::to_string(getpid()) + " " + std::to_string(status & 0xFF) + "\n");
}

}  // namespace pimfast
