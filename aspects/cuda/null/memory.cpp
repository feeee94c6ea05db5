// The null device's memory, which lies in the host's.
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <climits>

#include "shared.hpp"

namespace null_device {
namespace {

// As in cudaMemoryType.
enum Kind { kUnregistered, kHost, kDevice, kManaged };

struct Block {
  size_t size_B;
  Kind kind;
  // False for registered memory and for variables, which are the program's.
  bool is_own = true;
  // Of an array.
  size_t element_B = 1, row_B = 0, height = 1;
};

struct Pool {
  uint64_t attributes[9] = {0, 1, 1, 1};  // By their numbers in cudaMemPoolAttr.
};

using Blocks = pimfast::Known<Block>;

// What a context takes for itself.
constexpr size_t kContext_B = size_t{527} << 20;
std::atomic<size_t> used_B = kContext_B;
std::atomic<int> made_up_byte = -1;
Pool default_pool;

// Pages are zero, and take no memory until they are written.
int allocate(void** address, Block block) {
  *address = nullptr;
  if (block.size_B == 0) return kSuccess;
  if (block.kind == kDevice && block.size_B > h200::kMemory_B - used_B) {
    pimfast::note_lack("room", std::to_string(block.size_B));
    return fail(kOutOfMemory);
  }
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  void* mapped = mmap(nullptr, block.size_B, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (mapped == MAP_FAILED) return fail(kOutOfMemory);
  if (block.kind == kDevice) used_B += block.size_B;
  Blocks::set(*address = mapped, block);
  return kSuccess;
}

int allocate_rows(void** address, size_t* pitch_B, size_t width_B, size_t n_rows) {
  constexpr size_t kAlignment_B = 512;
  *pitch_B = (width_B + kAlignment_B - 1) / kAlignment_B * kAlignment_B;
  return allocate(address, {*pitch_B * n_rows, kDevice});
}

int allocate_array(void** array, size_t element_B, Box box) {
  const size_t height = std::max<size_t>(box.height, 1);
  return allocate(
      array, {element_B * box.volume(), kDevice, true, element_B, element_B * box.width, height});
}

int release(void* address) {
  const auto block = Blocks::at(address);
  if (!block) return address ? fail(kInvalidValue) : kSuccess;
  Blocks::erase(address);
  if (!block->is_own) return kSuccess;
  if (block->kind == kDevice) used_B -= block->size_B;
  munmap(address, block->size_B);
  return kSuccess;
}

// Returns the rest of the block that an address lies in.
Block rest_of(const void* address) {
  const auto entry = Blocks::at_or_before(address);
  const size_t offset_B =
      entry ? static_cast<const char*>(address) - static_cast<const char*>(entry->first) : 0;
  if (!entry || offset_B >= entry->second.size_B) return {address ? SIZE_MAX : 0, kUnregistered};
  return {entry->second.size_B - offset_B, entry->second.kind};
}

// Faults on small pages would take most of a large copy's time. Only the bytes that are about to
// be used get large ones, so that the rest of an allocation still takes no memory.
void ask_for_large_pages(const void* address, size_t size_B, const Block& block) {
  constexpr uintptr_t kPage_B = 2 << 20;
  if (size_B < 2 * kPage_B || block.kind != kDevice) return;
  const auto start = reinterpret_cast<uintptr_t>(address);
  const uintptr_t first = (start + kPage_B - 1) / kPage_B * kPage_B;
  madvise(reinterpret_cast<void*>(first), (start + size_B - first) / kPage_B * kPage_B,
          MADV_HUGEPAGE);
}

CopyEnd in_rows(const void* address, size_t pitch_B) {
  return {nullptr, {}, {static_cast<char*>(const_cast<void*>(address)), pitch_B, pitch_B, 1}};
}

CopyEnd in_array(void* array, size_t column_B = 0, size_t row = 0) {
  const Block block = Blocks::at(array).value_or(Block{});
  return {nullptr, {column_B, row, 0}, {static_cast<char*>(array), block.row_B, 0, block.height}};
}

char* row_of(const CopyEnd& end, size_t row, size_t slice) {
  const size_t number =
      (end.position.depth + slice) * end.pointer.height + end.position.height + row;
  return end.pointer.address + number * end.pointer.pitch_B + end.position.width;
}

int copy_rows(CopyEnd to, CopyEnd from, size_t width_B, size_t height, Stream stream = nullptr) {
  return enqueue(stream, [=] { return copy({from, to, {width_B, height, 1}}); });
}

int copy_in(Stream stream, void* to, const void* from, size_t size_B) {
  return enqueue(stream, [=] { return copy(to, from, size_B); });
}

int fill_in(Stream stream, char* address, size_t pitch_B, int value, size_t width_B,
            size_t height) {
  return enqueue(stream, [=] { return fill(address, pitch_B, value, width_B, height); });
}

}  // namespace

int allocate_managed(void** address, size_t size_B) {
  return allocate(address, {size_B, kManaged});
}

void note_variable(const void* address, size_t size_B) {
  Blocks::set(address, {size_B, kDevice, false});
}

void make_up_results(unsigned char byte) {
  // The host reads flags and sums in managed memory without a copy.
  constexpr size_t kLargestResult_B = 256;
  made_up_byte = byte;
  for (const auto& [address, block] : Blocks::all()) {
    if (block.kind != kManaged || block.size_B > kLargestResult_B) continue;
    memset(const_cast<void*>(address), byte, block.size_B);
  }
}

int copy(void* to, const void* from, size_t size_B) {
  const Block target = rest_of(to), source = rest_of(from);
  // The real runtime refuses a copy that begins in an allocation and ends beyond it.
  if (size_B > std::min(target.size_B, source.size_B)) return fail(kInvalidValue);
  if (size_B == 0) return kSuccess;
  ask_for_large_pages(to, size_B, target), ask_for_large_pages(from, size_B, source);
  const bool is_result = made_up_byte >= 0 && source.kind >= kDevice && target.kind < kDevice;
  is_result ? memset(to, made_up_byte, size_B) : memmove(to, from, size_B);
  return kSuccess;
}

int copy(const Copy3D& given) {
  Copy3D box = given;
  size_t element_B = 1;
  for (CopyEnd* end : {&box.from, &box.to}) {
    if (!end->array) continue;
    element_B = Blocks::at(end->array).value_or(Block{}).element_B;
    end->position.width *= element_B;
    end->pointer = in_array(end->array).pointer;
  }
  int error = kSuccess;
  for (size_t row = 0; row < box.extent.height * box.extent.depth && !error; ++row) {
    const size_t y = row % box.extent.height, z = row / box.extent.height;
    error = copy(row_of(box.to, y, z), row_of(box.from, y, z), box.extent.width * element_B);
  }
  return error;
}

int fill(char* address, size_t pitch_B, int value, size_t width_B, size_t height) {
  for (size_t row = 0; row < height && width_B; ++row, address += pitch_B) {
    const Block block = rest_of(address);
    if (width_B > block.size_B) return fail(kInvalidValue);
    ask_for_large_pages(address, width_B, block);
    memset(address, value, width_B);
  }
  return kSuccess;
}

extern "C" {

int cudaMalloc(void** address, size_t size) { return allocate(address, {size, kDevice}); }
int cudaMallocAsync(void** address, size_t size) { return allocate(address, {size, kDevice}); }
int cudaMallocFromPoolAsync(void** address, size_t size) {
  return allocate(address, {size, kDevice});
}
int cudaMallocManaged(void** address, size_t size) { return allocate_managed(address, size); }
int cudaMallocHost(void** address, size_t size) { return allocate(address, {size, kHost}); }
int cudaHostAlloc(void** address, size_t size) { return allocate(address, {size, kHost}); }
int cudaMallocPitch(void** address, size_t* pitch, size_t width, size_t height) {
  return allocate_rows(address, pitch, width, height);
}
int cudaMalloc3D(PitchedPointer* pointer, Box box) {
  *pointer = {nullptr, 0, box.width, box.height};
  return allocate_rows(reinterpret_cast<void**>(&pointer->address), &pointer->pitch_B, box.width,
                       box.height * box.depth);
}
int cudaMallocArray(void** array, const ChannelFormat* format, size_t width, size_t height) {
  return allocate_array(array, format->size_B(), {width, height, 0});
}
int cudaMalloc3DArray(void** array, const ChannelFormat* format, Box box) {
  return allocate_array(array, format->size_B(), box);
}
int cudaHostRegister(void* address, size_t size) {
  return Blocks::set(address, {size, kHost, false}), kSuccess;
}
int cudaHostUnregister(void* address) { return release(address); }
int cudaHostGetDevicePointer(void** device, void* host) { return give(device, host); }
int cudaHostGetFlags(unsigned* flags) { return give(flags, 0u); }
int cudaFree(void* address) { return release(address); }
int cudaFreeAsync(void* address, Stream stream) {
  // A graph that frees memory may run many times.
  return enqueue(stream, [=] { return Blocks::at(address) ? release(address) : kSuccess; });
}
int cudaFreeHost(void* address) { return release(address); }
int cudaFreeArray(void* array) { return release(array); }
int cudaDeviceReset() {
  for (const auto& [address, block] : Blocks::all()) {
    if (block.is_own && block.kind == kDevice) release(const_cast<void*>(address));
  }
  return kSuccess;
}
int cudaThreadExit() { return cudaDeviceReset(); }

int cudaMemGetInfo(size_t* free, size_t* total) {
  give(total, h200::kMemory_B);
  return give(free, h200::kMemory_B - used_B);
}
int cudaPointerGetAttributes(void* attributes, void* address) {
  struct Attributes {
    int kind, device;
    void *on_device, *on_host;
  };
  const Kind kind = rest_of(address).kind;
  const Attributes found = {kind, kind ? 0 : -2, kind ? address : nullptr,
                            kind == kDevice ? nullptr : address};
  return give(static_cast<Attributes*>(attributes), found);
}

int cudaDeviceGetDefaultMemPool(Pool** pool) { return give(pool, &default_pool); }
int cudaDeviceGetMemPool(Pool** pool) { return give(pool, &default_pool); }
int cudaDeviceSetMemPool() { return kSuccess; }
int cudaMemPoolCreate(Pool** pool) { return give(pool, new Pool); }
int cudaMemPoolDestroy(Pool* pool) { return delete pool, kSuccess; }
int cudaMemPoolTrimTo() { return kSuccess; }
int cudaMemPoolSetAccess() { return kSuccess; }
// The attributes before the threshold are of the type int.
int cudaMemPoolSetAttribute(Pool* pool, unsigned attribute, const void* value) {
  if (attribute >= std::size(pool->attributes)) return fail(kInvalidValue);
  return memcpy(&pool->attributes[attribute], value, attribute < kReleaseThreshold ? 4 : 8),
         kSuccess;
}
int cudaMemPoolGetAttribute(const Pool* pool, unsigned attribute, void* value) {
  if (attribute >= std::size(pool->attributes)) return fail(kInvalidValue);
  return memcpy(value, &pool->attributes[attribute], attribute < kReleaseThreshold ? 4 : 8),
         kSuccess;
}

int cudaMemPrefetchAsync() { return kSuccess; }
int cudaMemPrefetchAsync_v2() { return kSuccess; }
int cudaMemAdvise() { return kSuccess; }
int cudaMemAdvise_v2() { return kSuccess; }
int cudaStreamAttachMemAsync() { return kSuccess; }

int cudaCreateTextureObject(uint64_t* texture) { return give<uint64_t>(texture, 1); }
int cudaCreateSurfaceObject(uint64_t* surface) { return give<uint64_t>(surface, 1); }
int cudaDestroyTextureObject() { return kSuccess; }
int cudaDestroySurfaceObject() { return kSuccess; }

int cudaMemcpy(void* to, const void* from, size_t size) { return copy(to, from, size); }
int cudaMemcpyAsync(void* to, const void* from, size_t size, int, Stream stream) {
  return copy_in(stream, to, from, size);
}
int cudaMemcpyPeer(void* to, int, const void* from, int, size_t size) {
  return copy(to, from, size);
}
int cudaMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                 size_t height) {
  return copy_rows(in_rows(to, to_pitch), in_rows(from, from_pitch), width, height);
}
int cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                      size_t height, int, Stream stream) {
  return copy_rows(in_rows(to, to_pitch), in_rows(from, from_pitch), width, height, stream);
}
int cudaMemcpy2DToArray(void* to, size_t column, size_t row, const void* from, size_t pitch,
                        size_t width, size_t height) {
  return copy_rows(in_array(to, column, row), in_rows(from, pitch), width, height);
}
int cudaMemcpy2DFromArray(void* to, size_t pitch, void* from, size_t column, size_t row,
                          size_t width, size_t height) {
  return copy_rows(in_rows(to, pitch), in_array(from, column, row), width, height);
}
int cudaMemcpyToArray(void* to, size_t column, size_t row, const void* from, size_t size) {
  return copy(row_of(in_array(to, column, row), 0, 0), from, size);
}
int cudaMemcpy3D(const Copy3D* box) { return copy(*box); }
int cudaMemcpy3DAsync(const Copy3D* box, Stream stream) {
  return enqueue(stream, [own = *box] { return copy(own); });
}

// A variable on the device has a shadow of the same size on the host, which is its symbol.
int cudaMemcpyToSymbol(char* symbol, const void* from, size_t size, size_t offset) {
  return copy(symbol + offset, from, size);
}
int cudaMemcpyToSymbolAsync(char* symbol, const void* from, size_t size, size_t offset, int,
                            Stream stream) {
  return copy_in(stream, symbol + offset, from, size);
}
int cudaMemcpyFromSymbol(void* to, const char* symbol, size_t size, size_t offset) {
  return copy(to, symbol + offset, size);
}
int cudaMemcpyFromSymbolAsync(void* to, const char* symbol, size_t size, size_t offset, int,
                              Stream stream) {
  return copy_in(stream, to, symbol + offset, size);
}
int cudaGetSymbolAddress(void** address, void* symbol) { return give(address, symbol); }
int cudaGetSymbolSize(size_t* size, const void* symbol) {
  const auto block = Blocks::at(symbol);
  return block ? give(size, block->size_B) : fail(kInvalidSymbol);
}

int cudaMemset(char* address, int value, size_t size) { return fill(address, 0, value, size, 1); }
int cudaMemsetAsync(char* address, int value, size_t size, Stream stream) {
  return fill_in(stream, address, 0, value, size, 1);
}
int cudaMemset2D(char* address, size_t pitch, int value, size_t width, size_t height) {
  return fill(address, pitch, value, width, height);
}
int cudaMemset2DAsync(char* address, size_t pitch, int value, size_t width, size_t height,
                      Stream stream) {
  return fill_in(stream, address, pitch, value, width, height);
}
int cudaMemset3D(PitchedPointer to, int value, Box box) {
  return fill(to.address, to.pitch_B, value, box.width, box.height * box.depth);
}

}  // extern "C"

ALSO_WITH(_ptds, cudaMemcpy)
ALSO_WITH(_ptds, cudaMemcpy2D)
ALSO_WITH(_ptds, cudaMemcpy2DToArray)
ALSO_WITH(_ptds, cudaMemcpy2DFromArray)
ALSO_WITH(_ptds, cudaMemcpyToArray)
ALSO_WITH(_ptds, cudaMemcpy3D)
ALSO_WITH(_ptds, cudaMemcpyToSymbol)
ALSO_WITH(_ptds, cudaMemcpyFromSymbol)
ALSO_WITH(_ptds, cudaMemset)
ALSO_WITH(_ptds, cudaMemset2D)
ALSO_WITH(_ptds, cudaMemset3D)
ALSO_WITH(_ptsz, cudaMallocAsync)
ALSO_WITH(_ptsz, cudaMallocFromPoolAsync)
ALSO_WITH(_ptsz, cudaFreeAsync)
ALSO_WITH(_ptsz, cudaMemPrefetchAsync)
ALSO_WITH(_ptsz, cudaMemPrefetchAsync_v2)
ALSO_WITH(_ptsz, cudaStreamAttachMemAsync)
ALSO_WITH(_ptsz, cudaMemcpyAsync)
ALSO_WITH(_ptsz, cudaMemcpy2DAsync)
ALSO_WITH(_ptsz, cudaMemcpy3DAsync)
ALSO_WITH(_ptsz, cudaMemcpyToSymbolAsync)
ALSO_WITH(_ptsz, cudaMemcpyFromSymbolAsync)
ALSO_WITH(_ptsz, cudaMemsetAsync)
ALSO_WITH(_ptsz, cudaMemset2DAsync)

}  // namespace null_device
