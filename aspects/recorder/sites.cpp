#include "sites.hpp"

#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

namespace pimfast {
namespace {

thread_local Site application_site;

struct CodeAddress {
  std::string binary, address;
};

CodeAddress locate(const void* return_address) {
  Dl_info unused;
  link_map* binary;
  if (!dladdr1(return_address, &unused, reinterpret_cast<void**>(&binary), RTLD_DL_LINKMAP)) {
    return {"unknown", "0"};
  }
  const std::unique_ptr<char, void (*)(void*)> path(
      realpath(*binary->l_name ? binary->l_name : "/proc/self/exe", nullptr), free);
  char address[24];  // One byte back lies in the call itself.
  snprintf(address, sizeof address, "0x%zx",
           reinterpret_cast<size_t>(return_address) - 1 - binary->l_addr);
  return {path ? path.get() : binary->l_name, address};
}

const CodeAddress& locate_once(const void* return_address) {
  static std::mutex mutex;
  // Never destroyed, since the application's own destructors may make calls.
  static auto& known = *new std::unordered_map<const void*, CodeAddress>;
  const std::lock_guard lock(mutex);
  const auto [place, is_new] = known.try_emplace(return_address);
  if (is_new) place->second = locate(return_address);
  return place->second;
}

bool is_application(const std::string& binary) {
  for (const char* library : {"/libpimfast-", "/libdpu", "/libc.so", "/libstdc++", "/libc++",
                              "/libpthread", "/libgomp", "/libomp", "/libffi", "/libasan"}) {
    if (binary.find(library) != binary.npos) return false;
  }
  // Above an extension's own code, the stack is the interpreter's.
  const std::string name = binary.substr(binary.rfind('/') + 1);
  const bool is_python = name.rfind("libpython", 0) == 0 || name.rfind("python3", 0) == 0;
  return binary != "unknown" && !is_python && name != "python";
}

// It ends at the first frame that is not the application's: beyond a callback or a parallel loop,
// the stack differs from thread to thread.
std::string describe_callers(const std::vector<void*>& stack) {
  constexpr size_t kMaxBytes = 4096;
  std::string text;
  for (const void* frame : stack) {
    const CodeAddress& code = locate_once(frame);
    if (!is_application(code.binary)) {
      if (text.empty()) continue;
      break;
    }
    if (text.size() + code.binary.size() > kMaxBytes) break;
    text.append("<").append(as_word(code.binary)).append(":").append(code.address);
  }
  return text;
}

// Returns each return address once, innermost first. The callers of a deep recursion count too.
std::vector<void*> distinct_frames() {
  constexpr size_t kUsualDepth = 128;
  std::vector<void*> stack(kUsualDepth), distinct;
  size_t depth;
  while ((depth = backtrace(stack.data(), static_cast<int>(stack.size()))) == stack.size()) {
    stack.resize(8 * depth);
  }
  stack.resize(depth);
  for (void* frame : stack) {
    if (std::find(distinct.begin(), distinct.end(), frame) == distinct.end()) {
      distinct.push_back(frame);
    }
  }
  return distinct;
}

}  // namespace

const char* callers_on_stack() {
  if (!is_postprocessed()) return "";
  const std::vector<void*> stack = distinct_frames();
  static std::mutex mutex;
  static auto& known = *new std::map<std::vector<void*>, std::string>;
  const std::lock_guard lock(mutex);
  const auto [place, is_new] = known.try_emplace(stack);
  if (is_new) place->second = describe_callers(stack);
  return place->second.c_str();
}

ApplicationSite::ApplicationSite(const char* file, int line) {
  application_site = {file, line, nullptr};
}

ApplicationSite::~ApplicationSite() { application_site = {}; }

Site Site::in_source(const char* file, int line) {
  return application_site.file ? application_site : Site{file, line, nullptr};
}

Site Site::returning_to(const void* address) {
  return application_site.file ? application_site : Site{nullptr, 0, address};
}

bool is_within_sdk(const Site& site) {
  if (!site.return_address) return false;
  const std::string& binary = locate_once(site.return_address).binary;
  return binary.find("/libdpu.so") != binary.npos;
}

Line& operator<<(Line& line, const Site& site) {
  const std::string_view callers = site.callers ? site.callers : "";
  if (site.file) return line.word(site.file) << ":" << site.line << callers;
  // The stack begins with the call's own address.
  if (!callers.empty()) return line << callers.substr(1);
  const CodeAddress& code = locate_once(site.return_address);
  return line.word(code.binary) << ":" << code.address;
}

}  // namespace pimfast
