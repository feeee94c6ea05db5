#include "program.hpp"

#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <mutex>
#include <stdexcept>

#include "../runtime/layout.h"
#include "errors.hpp"

namespace pimfast::simulator {
namespace {

constexpr Elf64_Half kDpuMachine = 0xf5;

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

void add_symbols(std::string_view table, std::string_view names, dpu_program_t& program) {
  for (size_t offset = 0; offset < table.size(); offset += sizeof(Elf64_Sym)) {
    const auto symbol = record_at<Elf64_Sym>(table, offset);
    if (!in_slot(symbol.st_value)) continue;
    const std::string name(name_at(names, symbol.st_name));
    auto address = static_cast<uint32_t>(symbol.st_value);
    auto size = static_cast<uint32_t>(symbol.st_size);
    if (name == DPU_MRAM_HEAP_POINTER_NAME) size = MRAM_ADDRESS + MRAM_BYTES - address;
    // Global symbols come last, so they replace static ones of the same name.
    program.symbols[name] = {address < MRAM_ADDRESS ? address - SLOT_ADDRESS : address, size};
  }
}

void add_sections(dpu_program_t& program) {
  const std::string_view image = program.image;
  const auto file = record_at<Elf64_Ehdr>(image, 0);
  const auto header = [&](size_t index) {
    return record_at<Elf64_Shdr>(image, file.e_shoff + index * sizeof(Elf64_Shdr));
  };
  const auto content = [&](const Elf64_Shdr& section) {
    return bytes_at(image, section.sh_offset, section.sh_size);
  };
  for (size_t index = 0; index < file.e_shnum; ++index) {
    const Elf64_Shdr section = header(index);
    if (section.sh_type == SHT_SYMTAB) {
      add_symbols(content(section), content(header(section.sh_link)), program);
    } else if (section.sh_type == SHT_PROGBITS && in_slot(section.sh_addr)) {
      const std::string_view bytes = content(section);
      program.sections.push_back({section.sh_addr - SLOT_ADDRESS, section.sh_size,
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

dpu_error_t parse(dpu_program_t& program, const char* name) {
  try {
    if (record_at<Elf32_Ehdr>(program.image, 0).e_machine == kDpuMachine) {
      return fail(DPU_ERR_ELF_INVALID_FILE,
                  "%s holds DPU machine code; build it again from source under `pimfast exec`",
                  name);
    }
    add_sections(program);
    const uint64_t variables_bytes = program.symbols.at("pimfast_heap_begin").address;
    program.wram_bytes = std::max<uint64_t>(variables_bytes, WRAM_BYTES);
  } catch (const std::out_of_range&) {
    return fail(DPU_ERR_ELF_INVALID_FILE, "%s is not a kernel built under `pimfast exec`", name);
  }
  program.executable = executable_copy(program.image);
  if (program.executable >= 0) return DPU_OK;
  return fail(DPU_ERR_SYSTEM, "cannot keep a copy of %s: %s", name, strerror(errno));
}

}  // namespace

dpu_error_t read_program(std::string_view image, const char* name, dpu_program_t*& program) {
  static std::mutex mutex;
  static auto& known = *new std::vector<std::unique_ptr<dpu_program_t>>;
  const std::lock_guard lock(mutex);
  auto same = std::ranges::find_if(known, [&](const auto& other) { return other->image == image; });
  if (same == known.end()) {
    auto fresh = std::make_unique<dpu_program_t>();
    fresh->image = image;
    if (const dpu_error_t error = parse(*fresh, name)) return error;
    same = known.insert(same, std::move(fresh));
  }
  program = same->get();
  return DPU_OK;
}

}  // namespace pimfast::simulator

dpu_error_t dpu_get_symbol(dpu_program_t* program, const char* name, dpu_symbol_t* symbol) {
  if (!program) return DPU_ERR_NO_PROGRAM_LOADED;
  const auto found = program->symbols.find(name);
  if (found == program->symbols.end()) return DPU_ERR_UNKNOWN_SYMBOL;
  *symbol = found->second;
  return DPU_OK;
}
