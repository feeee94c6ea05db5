#include "python_frames.hpp"

#include <dlfcn.h>

#include "../recorder/log.hpp"

namespace pimfast {
namespace {

constexpr size_t kMaxBytes = 2048;

// Calls a function of the interpreter that the process holds.
template <class Result = void*, class... Arguments>
Result python(const char* name, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(dlsym(RTLD_DEFAULT, name))(arguments...);
}

std::string file_of(void* frame) {
  void* const code = python("PyFrame_GetCode", frame);
  void* const name = python("PyObject_GetAttrString", code, "co_filename");
  void* const bytes = name ? python("PyUnicode_EncodeFSDefault", name) : nullptr;
  const std::string file = bytes ? python<const char*>("PyBytes_AsString", bytes) : "";
  for (void* object : {bytes, name, code}) python<void>("Py_DecRef", object);
  return file;
}

bool is_library(const std::string& file) {
  for (const char* part : {"/site-packages/", "/dist-packages/", "/lib/python3", "<frozen "}) {
    if (file.find(part) != file.npos) return true;
  }
  return file.empty();
}

// With other threads, waiting for the interpreter's lock could stop the program for good.
bool may_take_lock(void* thread) {
  if (python<int>("PyGILState_Check")) return true;
  void* const interpreter = python("PyThreadState_GetInterpreter", thread);
  return python("PyInterpreterState_ThreadHead", interpreter) == thread &&
         !python("PyThreadState_Next", thread);
}

}  // namespace

std::string python_frames() {
  static const bool has_python = dlsym(RTLD_DEFAULT, "PyThreadState_GetFrame");
  void* const thread = has_python ? python("PyGILState_GetThisThreadState") : nullptr;
  if (!thread) return "";
  // What a script leaves behind is released as the interpreter shuts down, at no line.
  if (!python<int>("Py_IsInitialized")) return "python-exit:0";
  if (!may_take_lock(thread)) return "";
  const int lock = python<int>("PyGILState_Ensure");
  std::string text;
  for (void* frame = python("PyThreadState_GetFrame", thread); frame;) {
    void* const caller = python("PyFrame_GetBack", frame);
    std::string file = file_of(frame);
    // Code without a file, such as <string>, was generated unless it is the script itself.
    if (!is_library(file) && !(caller && file[0] == '<') && text.size() < kMaxBytes) {
      std::erase_if(file, [](char c) { return c == '<' || c == '>'; });
      const int line = python<int>("PyFrame_GetLineNumber", frame);
      if (!text.empty()) text += '<';
      text.append(as_word(file)).append(":").append(std::to_string(line));
    }
    python<void>("Py_DecRef", frame);
    frame = caller;
  }
  python<void>("PyGILState_Release", lock);
  return text;
}

}  // namespace pimfast
