#include "program.hpp"

#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <deque>
#include <mutex>
#include <stdexcept>

#include "../runtime/layout.h"
#include "errors.hpp"

namespace pimfast::simulator {
namespace {

constexpr Elf64_Half kDpuMachine = 0xf5;
// The compiler gives this to all of a kernel's own names.
constexpr std::string_view kSymbolPrefix = "dpu.";

// Like the next two, throws std::out_of_range for a damaged file.
std::string_view bytes_at(std::string_view bytes, size_t offset, size_t size) {
  if (bytes.substr(offset).size() < size) throw std::out_of_range("past the end");
  return bytes.substr(offset, size);
}

template <class Record>
Record record_at(std::string_view bytes, size_t offset) {
  Record record;
  memcpy(&record, bytes_at(bytes, offset, sizeof record).data(), sizeof record);
  return record;
}

std::string_view name_at(std::string_view names, size_t offset) {
  names = names.substr(offset);
  return names.substr(0, names.find('\0'));
}

bool in_slot(uint64_t address) { return address - SLOT_ADDRESS <= SLOT_BYTES; }

// Returns where an address of the kernel's lies in its process.
uint64_t mapped(uint64_t address, std::string_view section) {
  return section.starts_with(".mram") ? address | MRAM_ADDRESS : address;
}

void add_symbol(std::string_view name, const Elf64_Sym& symbol, std::string_view section,
                Kernel& kernel) {
  if (!in_slot(mapped(symbol.st_value, section))) return;
  if (name.starts_with(kSymbolPrefix)) name.remove_prefix(kSymbolPrefix.size());
  kernel.has_log |= name == "__stdout_buffer";
  auto address = static_cast<uint32_t>(mapped(symbol.st_value, section));
  auto size = static_cast<uint32_t>(symbol.st_size);
  if (name == DPU_MRAM_HEAP_POINTER_NAME) size = MRAM_ADDRESS + MRAM_BYTES - address;
  if (address < MRAM_ADDRESS && section != ".wram.host") {
    kernel.hidden_symbols.emplace(name);
  } else {  // Global symbols come last, so they replace static ones of the same name.
    kernel.symbols[std::string(name)] = {address < MRAM_ADDRESS ? address - SLOT_ADDRESS : address,
                                         size};
  }
}

void add_sections(Kernel& kernel) {
  const std::string_view image = kernel.image;
  const auto file = record_at<Elf64_Ehdr>(image, 0);
  const auto header = [&](size_t index) {
    return record_at<Elf64_Shdr>(image, file.e_shoff + index * sizeof(Elf64_Shdr));
  };
  const auto content = [&](const Elf64_Shdr& section) {
    return bytes_at(image, section.sh_offset, section.sh_size);
  };
  const auto name_of = [&](const Elf64_Shdr& section) {
    return name_at(content(header(file.e_shstrndx)), section.sh_name);
  };
  const auto add_symbols = [&](std::string_view table, std::string_view names) {
    for (size_t offset = 0; offset < table.size(); offset += sizeof(Elf64_Sym)) {
      const auto symbol = record_at<Elf64_Sym>(table, offset);
      if (symbol.st_shndx >= file.e_shnum) continue;
      add_symbol(name_at(names, symbol.st_name), symbol, name_of(header(symbol.st_shndx)), kernel);
    }
  };
  for (size_t index = 0; index < file.e_shnum; ++index) {
    const Elf64_Shdr section = header(index);
    const uint64_t address = mapped(section.sh_addr, name_of(section));
    // These only mark places in MRAM, which keeps its contents there.
    if (name_of(section).starts_with(".mram.")) continue;
    if (section.sh_type == SHT_SYMTAB) {
      add_symbols(content(section), content(header(section.sh_link)));
    } else if (section.sh_type == SHT_PROGBITS && in_slot(address)) {
      const std::string_view bytes = content(section);
      kernel.sections.push_back({address - SLOT_ADDRESS, section.sh_size,
                                 bytes.substr(0, bytes.find_last_not_of('\0') + 1)});
    }
  }
}

// Linux runs no file that is open for writing, so this returns a second, read-only descriptor.
Descriptor executable_copy(std::string_view image) {
  const Descriptor file(memfd_create("dpu-kernel", MFD_CLOEXEC));
  if (write(file, image.data(), image.size()) != std::ssize(image)) return Descriptor();
  return Descriptor(open(("/proc/self/fd/" + std::to_string(file)).c_str(), O_RDONLY | O_CLOEXEC));
}

dpu_error_t parse(Kernel& kernel, const char* name) {
  try {
    if (record_at<Elf32_Ehdr>(kernel.image, 0).e_machine == kDpuMachine) {
      return fail(DPU_ERR_ELF_INVALID_FILE,
                  "%s holds DPU machine code; build it again from source under `pimfast exec`",
                  name);
    }
    add_sections(kernel);
  } catch (const std::out_of_range&) {
    kernel.symbols.clear();
  }
  if (!kernel.symbols.contains(DPU_MRAM_HEAP_POINTER_NAME)) {
    return fail(DPU_ERR_ELF_INVALID_FILE, "%s is not a kernel built under `pimfast exec`", name);
  }
  if (kernel.image.find(".pimfast.recipe") == std::string::npos) {
    return fail(DPU_ERR_ELF_INVALID_FILE, "%s was built by an older pimfast; build it again", name);
  }
  kernel.executable = executable_copy(kernel.image);
  if (kernel.executable >= 0) return DPU_OK;
  return fail(DPU_ERR_SYSTEM, "cannot keep a copy of %s: %s", name, strerror(errno));
}

// Kernel analysis names a command that reads a kernel and prints a twin with counters in it.
dpu_error_t replace_with_twin(Kernel& kernel, const char* command, const char* name) {
  const std::string file =
      "/proc/" + std::to_string(getpid()) + "/fd/" + std::to_string(kernel.executable);
  const Descriptor original = std::move(kernel.executable);
  const size_t digest = std::hash<std::string>()(kernel.image);
  const std::string line = "set -- " + std::to_string(digest) + "; exec <" + file + "; " + command;
  FILE* output = popen(line.c_str(), "re");
  if (!output) return fail(DPU_ERR_SYSTEM, "cannot run %s: %s", command, strerror(errno));
  kernel = Kernel();
  char block[1 << 16];
  while (const size_t bytes = fread(block, 1, sizeof block, output))
    kernel.image.append(block, bytes);
  pclose(output);
  if (kernel.image.empty()) return fail(DPU_ERR_ELF_INVALID_FILE, "%s cannot be analysed", name);
  return parse(kernel, name);
}

}  // namespace

dpu_error_t read_program(std::string_view image, const char* name, dpu_program_t*& program) {
  static std::mutex mutex;
  static auto& kernels = *new std::map<std::string, std::unique_ptr<Kernel>, std::less<>>;
  static auto& programs = *new std::deque<dpu_program_t>;
  const std::lock_guard lock(mutex);
  auto known = kernels.find(image);
  if (known == kernels.end()) {
    auto kernel = std::make_unique<Kernel>();
    kernel->image = image;
    if (const dpu_error_t error = parse(*kernel, name)) return error;
    if (const char* command = getenv("PIMFAST_KERNEL_TWIN")) {
      if (const dpu_error_t error = replace_with_twin(*kernel, command, name)) return error;
    }
    known = kernels.emplace(image, std::move(kernel)).first;
  }
  program = &programs.emplace_back(dpu_program_t{known->second.get()});
  return DPU_OK;
}

}  // namespace pimfast::simulator

dpu_error_t dpu_get_symbol(dpu_program_t* program, const char* name, dpu_symbol_t* symbol) {
  if (!program) return DPU_ERR_NO_PROGRAM_LOADED;
  const auto found = program->kernel->symbols.find(name);
  if (found == program->kernel->symbols.end()) return DPU_ERR_UNKNOWN_SYMBOL;
  *symbol = found->second;
  return DPU_OK;
}
