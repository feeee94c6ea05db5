#include "sdk.hpp"

#include <dlfcn.h>
#include <link.h>

#include <string>
#include <vector>

#include "log.hpp"

namespace pimfast {
namespace {

std::vector<std::string> loaded_sdk_libraries() {
  std::vector<std::string> paths;
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t, void* found) {
        if (strstr(library->dlpi_name, "/libdpu")) {
          static_cast<std::vector<std::string>*>(found)->push_back(library->dlpi_name);
        }
        return 0;
      },
      &paths);
  return paths;
}

}  // namespace

void* find_in_sdk(const char* name) {
  if (void* function = dlsym(RTLD_NEXT, name)) return function;
  // A plug-in, such as a Python module, keeps its libraries out of the global scope.
  for (const std::string& path : loaded_sdk_libraries()) {
    void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (void* function = library ? dlsym(library, name) : nullptr) return function;
  }
  give_up(name, "no SDK library in this program has that function");
}

}  // namespace pimfast
