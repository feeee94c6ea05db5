// What the description of CUDA's runtime cannot say as data.
#pragma once

#include "kernels.hpp"
#include "memory.hpp"
#include "streams.hpp"

#ifdef PIMFAST_DERIVING
#include "stand_ins.hpp"
#define IN_GRAPH(...) pimfast_doubt("it uses graphs")
#define IN_BOX(box) pimfast_overwrite((box).to.pointer.address)
#else
#include "graphs.hpp"
#define IN_GRAPH(...) \
  if (pimfast::is_recording()) __VA_ARGS__
#define IN_BOX(box)
#endif

namespace {

void note_device() {
  // What cudaDeviceProp begins with in every version, and room for the rest.
  struct {
    char name[288];
    size_t memory_B;
    char rest[4096];
  } properties{};
  const auto describe =
      reinterpret_cast<int (*)(void*, int)>(dlsym(RTLD_NEXT, "cudaGetDeviceProperties"));
  const int device = current_device();
  if (device >= 0 && describe && !describe(&properties, device)) {
    pimfast::note_device(properties.name, properties.memory_B);
  }
}

// The first call would otherwise take the hundreds of milliseconds of a new context.
void create_context() {
  [[maybe_unused]] static const bool once = [] {
    reinterpret_cast<int (*)(void*)>(pimfast::real_function("cudaFree", nullptr))(nullptr);
    return note_device(), true;
  }();
}

}  // namespace
