// The names of kernels.
#pragma once

#include <cxxabi.h>

#include <cstdlib>
#include <memory>
#include <string>

#include "../described/call.hpp"
#include "../described/known.hpp"

namespace {

using KernelNames = pimfast::Known<std::string>;

// Keeps the name and the template's arguments of `void name<...>(parameters)`.
std::string without_types(std::string name) {
  size_t start = 0, end = name.size();
  int depth = 0;
  for (size_t at = name.size(); at-- > 0 && start == 0;) {
    depth += (name[at] == ')' || name[at] == '>') - (name[at] == '(' || name[at] == '<');
    if (depth == 0 && name[at] == '(' && end == name.size()) end = at;
    if (depth == 0 && name[at] == ' ') start = at + 1;
  }
  return name.substr(start, end - start);
}

// The kernels of these libraries come in variants, of which few are ever launched.
bool is_of_library(const std::string& name) {
  for (const char* prefix : {"cub::", "thrust::", "cuda::"}) {
    if (name.rfind(prefix, 0) == 0) return true;
  }
  return false;
}

void note_kernel(const void* kernel, const char* mangled) {
  const std::unique_ptr<char, void (*)(void*)> name(
      abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr), free);
  const bool is_mangled = name && mangled[0] == '_';
  const std::string plain = is_mangled ? without_types(name.get()) : mangled;
  KernelNames::set(kernel, plain);
  if (is_of_library(plain)) return;
  // `pimfast model` asks for the program's own kernels, to name those that no run launches.
  WHEN_RUN(if (getenv("PIMFAST_MADE_UP_RESULTS")) pimfast::note_lack("kernel", plain));
}

std::string kernel_name(const void* kernel) { return KernelNames::at(kernel).value_or(""); }

void note_handle(const void* handle, const void* kernel) {
  KernelNames::set(handle, kernel_name(kernel));
}

}  // namespace
