#include "process.hpp"

#include <link.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

namespace pimfast {
namespace {

using Words = std::vector<std::string>;

struct Start {
  std::string folder;
  Words arguments, environment;
};

Start& start() {
  static Start& instance = *new Start;
  return instance;
}

// The program may change its arguments before its first call, as strtok does.
__attribute__((constructor)) void note_start(int n_arguments, char** arguments, char** variables) {
  const char* folder = getenv("PIMFAST_PROCESSES");
  if (!folder || !start().folder.empty()) return;
  start() = {folder, Words(arguments, arguments + n_arguments), {}};
  while (*variables) start().environment.emplace_back(*variables++);
}

int add_file(dl_phdr_info* object, size_t, void* files) {
  std::error_code error;
  const char* name = *object->dlpi_name ? object->dlpi_name : "/proc/self/exe";
  const auto path = std::filesystem::canonical(name, error);
  if (!error) static_cast<Words*>(files)->push_back(path);
  return 0;
}

}  // namespace

Words loaded_files() {
  Words files;
  dl_iterate_phdr(add_file, &files);
  return files;
}

void describe_process() {
  if (start().folder.empty()) return;
  const int application_errno = errno;
  Words files = loaded_files();
  std::ofstream file(start().folder + "/" + std::to_string(getpid()));
  for (const Words* words : {&files, &start().arguments, &start().environment}) {
    file << std::to_string(words->size()) << '\0';
    for (const std::string& word : *words) file << word << '\0';
  }
  errno = application_errno;
}

}  // namespace pimfast
