// The null device's answers about itself, and its errors.
#include <cstdio>
#include <utility>

#include "shared.hpp"

namespace null_device {
namespace {

thread_local int last_error = kSuccess;
unsigned device_flags = 0;

int on_device(int device) { return device == 0 ? kSuccess : fail(kInvalidDevice); }

// By their numbers in cudaLimit: the stack, the buffer of printf, the heap, and so on.
size_t limits[] = {1024, 8650752, 8388608, 2, 2048, 64, 0};
constexpr unsigned kLimits = sizeof limits / sizeof *limits;

int runtime_version() {
  int version = 0;
  reinterpret_cast<int (*)(int*)>(pimfast::real_function("cudaRuntimeGetVersion", nullptr))(
      &version);
  return version;
}

}  // namespace

int fail(int error) { return last_error = error; }

int runtime_major_version() {
  static const int major = runtime_version() / 1000;
  return major;
}

extern "C" {

int cudaPeekAtLastError() { return last_error; }
int cudaGetLastError() { return std::exchange(last_error, kSuccess); }
int cudaDriverGetVersion(int* version) { return give(version, runtime_version()); }

int cudaGetDeviceCount(int* count) { return give(count, 1); }
int cudaGetDevice(int* device) { return give(device, 0); }
int cudaChooseDevice(int* device) { return give(device, 0); }
int cudaSetDevice(int device) { return on_device(device); }
int cudaInitDevice(int device) { return on_device(device); }
int cudaSetDeviceFlags(unsigned flags) { return give(&device_flags, flags); }
int cudaGetDeviceFlags(unsigned* flags) { return give(flags, device_flags); }
int cudaDeviceCanAccessPeer(int* can) { return give(can, 0); }
int cudaDeviceGetPCIBusId(char* text, int size_B, int device) {
  snprintf(text, size_B, "0000:01:00.0");
  return on_device(device);
}

int cudaGetDeviceProperties_v2(void* properties, int device) {
  h200::describe(properties, 12);
  return on_device(device);
}
// CUDA 12 has the name above, so this one has the layout of 11 there.
int cudaGetDeviceProperties(void* properties, int device) {
  h200::describe(properties, runtime_major_version() >= 13 ? 13 : 11);
  return on_device(device);
}
int cudaDeviceGetAttribute(int* value, int attribute, int device) {
  *value = h200::attribute(attribute);
  return on_device(device);
}

int cudaDeviceSetLimit(unsigned limit, size_t value) {
  return limit < kLimits ? give(&limits[limit], value) : fail(kInvalidValue);
}
int cudaDeviceGetLimit(size_t* value, unsigned limit) {
  return limit < kLimits ? give(value, limits[limit]) : fail(kInvalidValue);
}
int cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  give(least, 0);
  return give(greatest, -5);
}

int cudaDeviceSetCacheConfig() { return kSuccess; }
int cudaDeviceGetCacheConfig(int* preference) { return give(preference, 0); }
int cudaDeviceSetSharedMemConfig() { return kSuccess; }
int cudaDeviceGetSharedMemConfig(int* bank_size) { return give(bank_size, 1); }
int cudaCtxResetPersistingL2Cache() { return kSuccess; }
int cudaDeviceSynchronize() { return kSuccess; }
int cudaThreadSynchronize() { return kSuccess; }
int cudaProfilerStart() { return kSuccess; }
int cudaProfilerStop() { return kSuccess; }

}  // extern "C"
}  // namespace null_device
