// The null device's kernels and variables, as a program registers, asks about and launches them.
#include <elf.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <vector>

#include "shared.hpp"

namespace null_device {
namespace {

// nvcc's container of device code has this header, and then its entries.
struct FatBinary {
  uint32_t magic;
  uint16_t version, header_B;
  uint64_t entries_B;
};

struct Entry {
  uint16_t kind, version;
  uint32_t header_B;
  uint64_t code_B;
  uint32_t unused[3], architecture;
};

struct Wrapper {
  int magic, version;
  const FatBinary* binary;
};

struct Module {
  // The newest that an H200 can run, as in 75 for sm_75. CUB chooses its block sizes by it.
  int architecture = 0;
  // Any machine code that is not compressed.
  const char* image = nullptr;
};

struct Kernel {
  int architecture = 90, most_shared_B = h200::kSharedMemory_B;
};

using Kernels = pimfast::Known<Kernel>;

constexpr int kArchitecture = 90;
// Of a cudaFuncAttribute.
constexpr int kMaxDynamicSharedMemory = 8;

thread_local std::vector<LaunchConfiguration> configurations;

Module* read_module(const Wrapper& wrapper) {
  constexpr uint32_t kMagic = 0xBA55ED50;
  auto* const module = new Module;
  if (!wrapper.binary || wrapper.binary->magic != kMagic) return module;
  const char* at = reinterpret_cast<const char*>(wrapper.binary) + wrapper.binary->header_B;
  for (const char* end = at + wrapper.binary->entries_B; at < end;) {
    const Entry& entry = *reinterpret_cast<const Entry*>(at);
    if (entry.architecture <= kArchitecture) {
      module->architecture = std::max<int>(module->architecture, entry.architecture);
    }
    if (memcmp(at + entry.header_B, ELFMAG, SELFMAG) == 0) module->image = at + entry.header_B;
    at += entry.header_B + entry.code_B;
  }
  return module;
}

// A variable's shadow on the host is zero. Its first value stands only in the device's code.
void copy_first_value(const char* image, const char* name, void* to, size_t size_B) {
  if (!image) return;
  const auto& header = *reinterpret_cast<const Elf64_Ehdr*>(image);
  const auto* sections = reinterpret_cast<const Elf64_Shdr*>(image + header.e_shoff);
  for (const Elf64_Shdr* table = sections; table < sections + header.e_shnum; ++table) {
    if (table->sh_type != SHT_SYMTAB) continue;
    const auto* symbol = reinterpret_cast<const Elf64_Sym*>(image + table->sh_offset);
    for (const auto* end = symbol + table->sh_size / sizeof *symbol; symbol < end; ++symbol) {
      if (strcmp(image + sections[table->sh_link].sh_offset + symbol->st_name, name) != 0) continue;
      if (symbol->st_shndx >= header.e_shnum || symbol->st_size != size_B) continue;
      const Elf64_Shdr& data = sections[symbol->st_shndx];
      const std::string_view section = image + sections[header.e_shstrndx].sh_offset + data.sh_name;
      if (section == ".nv.global.init" || section.rfind(".nv.constant", 0) == 0) {
        memcpy(to, image + data.sh_offset + symbol->st_value, size_B);
      }
    }
  }
}

int launch(const void* kernel, const LaunchConfiguration& launch) {
  const int error = check_launch(kernel, launch.grid, launch.block, launch.shared_B);
  return error ? error : enqueue(launch.stream, skip_kernel);
}

}  // namespace

int check_launch(const void* kernel, Extent grid, Extent block, size_t shared_B) {
  const bool fits = block.volume() <= h200::kMaxThreads && block.z <= h200::kMaxDepth &&
                    grid.x <= h200::kMaxColumns && std::max(grid.y, grid.z) <= h200::kMaxRows;
  if (!fits || !grid.volume() || !block.volume()) return fail(kInvalidConfiguration);
  const size_t most_B = Kernels::at(kernel).value_or(Kernel{}).most_shared_B;
  return shared_B <= most_B ? kSuccess : fail(kInvalidValue);
}

// `pimfast model` sets the variable to see whether other results than zeros lead to other calls.
int skip_kernel() {
  static const char* const most_launches = getenv("PIMFAST_MADE_UP_RESULTS");
  static std::atomic<long> n_launches = 0;
  if (!most_launches) return kSuccess;
  const long number = ++n_launches;
  if (number > atol(most_launches)) _exit(EXIT_FAILURE);
  // As a float or a double, these bytes are large, and they differ from one launch to the next.
  make_up_results(0x47 + 2 * (number % 5));
  return kSuccess;
}

extern "C" {

Module* __cudaRegisterFatBinary(const Wrapper* wrapper) { return read_module(*wrapper); }
void __cudaRegisterFatBinaryEnd() {}
void __cudaUnregisterFatBinary() {}
void __cudaRegisterTexture() {}
void __cudaRegisterSurface() {}
void __cudaRegisterHostVar() {}
void __cudaRegisterUnifiedTable() {}
char __cudaInitModule() { return true; }
void __cudaRegisterFunction(const Module* module, const void* kernel) {
  Kernels::set(kernel, {module->architecture ? module->architecture : kArchitecture});
}
void __cudaRegisterVar(const Module* module, void* shadow, char*, const char* name, int,
                       size_t size) {
  note_variable(shadow, size);
  copy_first_value(module->image, name, shadow, size);
}
void __cudaRegisterManagedVar(const Module* module, void** address, char*, const char* name, int,
                              size_t size) {
  if (!allocate_managed(address, size)) copy_first_value(module->image, name, *address, size);
}

unsigned __cudaPushCallConfiguration(Extent grid, Extent block, size_t shared_B, Stream stream) {
  configurations.push_back({grid, block, shared_B, stream});
  return kSuccess;
}
int __cudaPopCallConfiguration(Extent* grid, Extent* block, size_t* shared_B, Stream* stream) {
  if (configurations.empty()) return fail(kInvalidConfiguration);
  const LaunchConfiguration last = configurations.back();
  configurations.pop_back();
  *grid = last.grid, *block = last.block, *shared_B = last.shared_B;
  return give(stream, last.stream);
}
int __cudaGetKernel(const void** handle, const void* kernel) { return give(handle, kernel); }
int cudaGetKernel(const void** handle, const void* kernel) { return give(handle, kernel); }
int cudaGetFuncBySymbol(const void** handle, const void* kernel) { return give(handle, kernel); }

int cudaLaunchKernel(const void* kernel, Extent grid, Extent block, void**, size_t shared_B,
                     Stream stream) {
  return launch(kernel, {grid, block, shared_B, stream});
}
decltype(cudaLaunchKernel) __cudaLaunchKernel __attribute__((alias("cudaLaunchKernel")));
decltype(cudaLaunchKernel) cudaLaunchCooperativeKernel __attribute__((alias("cudaLaunchKernel")));
int cudaLaunchKernelExC(const LaunchConfiguration* configuration, const void* kernel) {
  return launch(kernel, *configuration);
}

int cudaFuncSetCacheConfig() { return kSuccess; }
int cudaFuncSetSharedMemConfig() { return kSuccess; }
int cudaFuncSetAttribute(const void* function, int attribute, int value) {
  if (attribute != kMaxDynamicSharedMemory) return kSuccess;
  if (value > h200::kMostShared_B) return fail(kInvalidValue);
  Kernels::set(function, {Kernels::at(function).value_or(Kernel{}).architecture, value});
  return kSuccess;
}
int cudaFuncGetAttributes(void* attributes, const void* function) {
  struct Attributes {
    size_t shared_B, constant_B, local_B;
    int max_threads, n_registers, ptx_version, binary_version, cache_mode, most_shared_B, carveout;
  };
  const Kernel kernel = Kernels::at(function).value_or(Kernel{});
  const Attributes found = {
      0, 0, 0, h200::kMaxThreads, 32, kernel.architecture, kArchitecture, 0, kernel.most_shared_B,
      -1};
  memset(attributes, 0, runtime_major_version() >= 12 ? 144 : sizeof found);
  return memcpy(attributes, &found, offsetof(Attributes, carveout) + sizeof(int)), kSuccess;
}

int cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* n_blocks, const void*, int n_threads,
                                                  size_t shared_B) {
  return give(n_blocks, h200::resident_blocks(n_threads, shared_B));
}
int cudaOccupancyAvailableDynamicSMemPerBlock(size_t* shared_B, const void* function,
                                              int n_blocks) {
  const int share_B = h200::kSharedPerProcessor_B / std::max(n_blocks, 1) - h200::kReservedShared_B;
  const int most_B = Kernels::at(function).value_or(Kernel{}).most_shared_B;
  return give<size_t>(shared_B, std::clamp(share_B, 0, most_B));
}

}  // extern "C"

ALSO_WITH(WithFlags, cudaOccupancyMaxActiveBlocksPerMultiprocessor)
ALSO_WITH(_ptsz, cudaLaunchKernel)
ALSO_WITH(_ptsz, __cudaLaunchKernel)
ALSO_WITH(_ptsz, cudaLaunchCooperativeKernel)
ALSO_WITH(_ptsz, cudaLaunchKernelExC)

}  // namespace null_device
