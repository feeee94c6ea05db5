// A GPU that holds memory and runs no kernel. It is preloaded in front of the real runtime, whose
// other functions go on failing for want of a driver.
#include <dlfcn.h>
#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <map>
#include <utility>
#include <vector>

#include "../described/known.hpp"
#include "types.hpp"

namespace {

constexpr int kSuccess = 0, kInvalidValue = 1, kOutOfMemory = 2, kInvalidConfiguration = 9;
constexpr int kInvalidDevice = 101;
// The limits are an H200's.
constexpr size_t kMemory_B = size_t{141} * 1000 * 1000 * 1000, kSharedMemory_B = 49152;
constexpr int kMaxThreads = 1024, kMaxDepth = 64, kMaxRows = 65535, kMaxColumns = 0x7FFFFFFF;
constexpr int kWarp = 32, kProcessors = 132, kThreadsPerProcessor = 2048, kMajorVersion = 9;
constexpr int kRegisters = 65536, kConstantMemory_B = 65536, kClock_kHz = 1980000;

using Sizes = pimfast::Known<size_t>;
using Clock = std::chrono::steady_clock;

struct Configuration {
  Extent grid, block;
  size_t shared_B;
  Stream stream;
};

thread_local std::vector<Configuration> configurations;
thread_local int last_error = kSuccess;

int fail(int error) { return last_error = error; }

// Pages are zero, and take no memory until they are written.
int allocate(void** address, size_t size_B) {
  *address = nullptr;
  if (size_B == 0) return kSuccess;
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  void* mapped = mmap(nullptr, size_B, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (mapped == MAP_FAILED) return fail(kOutOfMemory);
  Sizes::set(*address = mapped, size_B);
  return kSuccess;
}

int release(void* address) {
  const auto size_B = Sizes::at(address);
  if (!size_B) return address ? fail(kInvalidValue) : kSuccess;
  Sizes::erase(address);
  munmap(address, *size_B);
  return kSuccess;
}

// The real runtime refuses a copy that begins in an allocation and ends beyond it.
bool overruns(const void* address, size_t size_B) {
  const auto entry = Sizes::at_or_before(address);
  if (!entry) return !address;
  const size_t offset_B =
      static_cast<const char*>(address) - static_cast<const char*>(entry->first);
  return offset_B < entry->second && size_B > entry->second - offset_B;
}

int copy(void* to, const void* from, size_t size_B) {
  if (size_B == 0) return kSuccess;
  if (overruns(to, size_B) || overruns(from, size_B)) return fail(kInvalidValue);
  memmove(to, from, size_B);
  return kSuccess;
}

int copy_rows(char* to, size_t to_pitch, const char* from, size_t from_pitch, size_t width,
              size_t height) {
  int error = kSuccess;
  for (size_t row = 0; row < height && !error; ++row) {
    error = copy(to + row * to_pitch, from + row * from_pitch, width);
  }
  return error;
}

int fill(void* address, int value, size_t size_B) {
  if (size_B && overruns(address, size_B)) return fail(kInvalidValue);
  if (size_B) memset(address, value, size_B);
  return kSuccess;
}

int launch(Extent grid, Extent block) {
  const bool fits = block.volume() <= kMaxThreads && block.z <= kMaxDepth &&
                    grid.x <= kMaxColumns && std::max(grid.y, grid.z) <= kMaxRows;
  return fits && grid.volume() && block.volume() ? kSuccess : fail(kInvalidConfiguration);
}

template <class Value>
int give(Value* place, Value value) {
  *place = value;
  return kSuccess;
}

int create(void** handle) { return give<void*>(handle, new Clock::time_point); }

int destroy(void* handle) {
  delete static_cast<Clock::time_point*>(handle);
  return kSuccess;
}

// What all versions of cudaDeviceProp since 10.0 begin with.
struct Properties {
  char name[256] = "pimfast null device", identity[28] = {};
  size_t memory_B = kMemory_B, shared_memory_B = kSharedMemory_B;
  int registers = kRegisters, warp = kWarp;
  size_t pitch_B = kMaxColumns;
  int threads = kMaxThreads, block[3] = {kMaxThreads, kMaxThreads, kMaxDepth};
  int grid[3] = {kMaxColumns, kMaxRows, kMaxRows};
};

struct Versioned {
  size_t constant_memory_B = kConstantMemory_B;
  int major = kMajorVersion, minor = 0;
  size_t texture_alignment_B = 512, texture_pitch_alignment_B = 32;
};

struct Properties12 {
  Properties common;
  int clock_kHz = kClock_kHz;
  Versioned more;
  int overlaps = 1, processors = kProcessors;
};

struct Properties13 {
  Properties common;
  Versioned more;
  int processors = kProcessors;
};

template <class Layout>
int describe(void* properties, int device) {
  constexpr size_t kLeastStructure_B = 712;
  if (device != 0) return fail(kInvalidDevice);
  const Layout described{};
  memcpy(memset(properties, 0, kLeastStructure_B), &described, sizeof described);
  return kSuccess;
}

int runtime_version() {
  int version = 0;
  void* const ask = dlsym(RTLD_NEXT, "cudaRuntimeGetVersion");
  if (ask) reinterpret_cast<int (*)(int*)>(ask)(&version);
  return version;
}

}  // namespace

extern "C" {

int cudaMalloc(void** address, size_t size) { return allocate(address, size); }
int cudaMallocAsync(void** address, size_t size, Stream) { return allocate(address, size); }
int cudaMallocManaged(void** address, size_t size, unsigned) { return allocate(address, size); }
int cudaMallocHost(void** address, size_t size) { return allocate(address, size); }
int cudaHostAlloc(void** address, size_t size, unsigned) { return allocate(address, size); }
int cudaMallocPitch(void** address, size_t* pitch, size_t width, size_t height) {
  constexpr size_t kAlignment_B = 512;
  *pitch = (width + kAlignment_B - 1) / kAlignment_B * kAlignment_B;
  return allocate(address, *pitch * height);
}
int cudaHostRegister(void*, size_t, unsigned) { return kSuccess; }
int cudaHostUnregister(void*) { return kSuccess; }
int cudaHostGetDevicePointer(void** device, void* host, unsigned) { return give(device, host); }
int cudaFree(void* address) { return release(address); }
int cudaFreeAsync(void* address, Stream) { return release(address); }
int cudaFreeHost(void* address) { return release(address); }
int cudaMemGetInfo(size_t* free, size_t* total) { return give(free, *total = kMemory_B); }

int cudaMemcpy(void* to, const void* from, size_t size, int) { return copy(to, from, size); }
int cudaMemcpyAsync(void* to, const void* from, size_t size, int, Stream) {
  return copy(to, from, size);
}
int cudaMemcpy2D(char* to, size_t to_pitch, const char* from, size_t from_pitch, size_t width,
                 size_t height, int) {
  return copy_rows(to, to_pitch, from, from_pitch, width, height);
}
int cudaMemcpy2DAsync(char* to, size_t to_pitch, const char* from, size_t from_pitch, size_t width,
                      size_t height, int, Stream) {
  return copy_rows(to, to_pitch, from, from_pitch, width, height);
}
// A variable on the device has a shadow of the same size on the host, which is its symbol.
int cudaMemcpyToSymbol(char* symbol, const void* from, size_t size, size_t offset, int) {
  return copy(symbol + offset, from, size);
}
int cudaMemcpyToSymbolAsync(char* symbol, const void* from, size_t size, size_t offset, int,
                            Stream) {
  return copy(symbol + offset, from, size);
}
int cudaMemcpyFromSymbol(void* to, const char* symbol, size_t size, size_t offset, int) {
  return copy(to, symbol + offset, size);
}
int cudaGetSymbolAddress(void** address, void* symbol) { return give(address, symbol); }
int cudaMemset(void* address, int value, size_t size) { return fill(address, value, size); }
int cudaMemsetAsync(void* address, int value, size_t size, Stream) {
  return fill(address, value, size);
}

unsigned __cudaPushCallConfiguration(Extent grid, Extent block, size_t shared_B, Stream stream) {
  configurations.push_back({grid, block, shared_B, stream});
  return kSuccess;
}
int __cudaPopCallConfiguration(Extent* grid, Extent* block, size_t* shared_B, Stream* stream) {
  if (configurations.empty()) return fail(kInvalidConfiguration);
  const Configuration last = configurations.back();
  configurations.pop_back();
  *grid = last.grid, *block = last.block, *shared_B = last.shared_B;
  return give(stream, last.stream);
}
int __cudaGetKernel(const void** handle, const void* kernel) { return give(handle, kernel); }
int __cudaLaunchKernel(const void*, Extent grid, Extent block) { return launch(grid, block); }
int cudaLaunchKernel(const void*, Extent grid, Extent block) { return launch(grid, block); }
int cudaLaunchCooperativeKernel(const void*, Extent grid, Extent block) {
  return launch(grid, block);
}
int cudaFuncSetCacheConfig() { return kSuccess; }
int cudaFuncSetAttribute() { return kSuccess; }

int cudaStreamCreate(Stream* stream) { return create(stream); }
int cudaStreamCreateWithFlags(Stream* stream) { return create(stream); }
int cudaStreamCreateWithPriority(Stream* stream) { return create(stream); }
int cudaStreamDestroy(Stream stream) { return destroy(stream); }
int cudaStreamSynchronize() { return kSuccess; }
int cudaStreamQuery() { return kSuccess; }
int cudaStreamWaitEvent() { return kSuccess; }
int cudaEventCreate(void** event) { return create(event); }
int cudaEventCreateWithFlags(void** event) { return create(event); }
int cudaEventDestroy(void* event) { return destroy(event); }
int cudaEventRecord(Clock::time_point* event) { return give(event, Clock::now()); }
int cudaEventRecordWithFlags(Clock::time_point* event) { return give(event, Clock::now()); }
int cudaEventSynchronize() { return kSuccess; }
int cudaEventQuery() { return kSuccess; }
int cudaEventElapsedTime(float* ms, const Clock::time_point* start, const Clock::time_point* end) {
  return give(ms, std::chrono::duration<float, std::milli>(*end - *start).count());
}

int cudaDeviceSynchronize() { return kSuccess; }
int cudaThreadSynchronize() { return kSuccess; }
int cudaDeviceReset() { return kSuccess; }
int cudaThreadExit() { return kSuccess; }
int cudaProfilerStart() { return kSuccess; }
int cudaProfilerStop() { return kSuccess; }
int cudaSetDeviceFlags() { return kSuccess; }
int cudaDeviceSetLimit() { return kSuccess; }
int cudaDeviceSetCacheConfig() { return kSuccess; }
int cudaGetDeviceCount(int* count) { return give(count, 1); }
int cudaGetDevice(int* device) { return give(device, 0); }
int cudaSetDevice(int device) { return device == 0 ? kSuccess : fail(kInvalidDevice); }
int cudaPeekAtLastError() { return last_error; }
int cudaGetLastError() { return std::exchange(last_error, kSuccess); }

int cudaGetDeviceProperties_v2(void* properties, int device) {
  return describe<Properties12>(properties, device);
}
int cudaGetDeviceProperties(void* properties, int device) {
  return (runtime_version() >= 13000 ? describe<Properties13> : describe<Properties12>)(properties,
                                                                                        device);
}

int cudaDeviceGetAttribute(int* value, int attribute, int device) {
  // By their numbers in cudaDeviceAttr. All others are 0.
  static const std::map<int, int> kAttributes = {
      {1, kMaxThreads},  {2, kMaxThreads},           {3, kMaxThreads},
      {4, kMaxDepth},    {5, kMaxColumns},           {6, kMaxRows},
      {7, kMaxRows},     {8, kSharedMemory_B},       {9, kConstantMemory_B},
      {10, kWarp},       {12, kRegisters},           {13, kClock_kHz},
      {16, kProcessors}, {39, kThreadsPerProcessor}, {75, kMajorVersion}};
  if (device != 0) return fail(kInvalidDevice);
  return give(value, kAttributes.count(attribute) ? kAttributes.at(attribute) : 0);
}

}  // extern "C"
