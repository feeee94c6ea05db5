#include "images.hpp"

#include <elf.h>

#include <cstring>
#include <fstream>
#include <map>
#include <sstream>
#include <stdexcept>

namespace pimfast {
namespace {

constexpr uint64_t kInstructionBytes = 8;
constexpr uint32_t kIramBit = 1u << 31, kAtomicBits = 0xf0000000, kMramBit = 1u << 27;
// The simulator's compiler estimates each function's instructions, as a symbol with this prefix.
constexpr std::string_view kEstimatePrefix = "pimfast.iram.", kFunctionPrefix = "dpu.";

// Throws std::out_of_range for a damaged file.
template <class Record>
Record record_at(std::string_view image, size_t offset) {
  Record record;
  if (image.substr(offset).size() < sizeof record) throw std::out_of_range("past the end");
  memcpy(&record, image.data() + offset, sizeof record);
  return record;
}

ImageSizes of_dpu_executable(std::string_view image) {
  const auto file = record_at<Elf32_Ehdr>(image, 0);
  ImageSizes sizes{};
  for (size_t n = 0; n < file.e_phnum; ++n) {
    const auto segment = record_at<Elf32_Phdr>(image, file.e_phoff + n * sizeof(Elf32_Phdr));
    if (segment.p_type != PT_LOAD || (segment.p_vaddr & kAtomicBits) == kAtomicBits) continue;
    if (segment.p_vaddr & kIramBit) {
      sizes.iram_B += segment.p_memsz;
    } else if (!(segment.p_vaddr & kMramBit)) {
      sizes.wram_B += segment.p_memsz;
    }
  }
  return sizes;
}

std::map<std::string_view, uint64_t> symbols_of(std::string_view image) {
  const auto file = record_at<Elf64_Ehdr>(image, 0);
  const auto header = [&](size_t n) {
    return record_at<Elf64_Shdr>(image, file.e_shoff + n * sizeof(Elf64_Shdr));
  };
  std::map<std::string_view, uint64_t> symbols;
  for (size_t n = 0; n < file.e_shnum; ++n) {
    const Elf64_Shdr table = header(n);
    for (size_t at = 0; table.sh_type == SHT_SYMTAB && at < table.sh_size;
         at += sizeof(Elf64_Sym)) {
      const auto symbol = record_at<Elf64_Sym>(image, table.sh_offset + at);
      std::string_view name = image.substr(header(table.sh_link).sh_offset + symbol.st_name);
      name = name.substr(0, name.find('\0'));
      if (name.substr(0, kFunctionPrefix.size()) == kFunctionPrefix) {
        name.remove_prefix(kFunctionPrefix.size());
      }
      symbols[name] = symbol.st_value;
    }
  }
  return symbols;
}

ImageSizes of_simulated_kernel(std::string_view image) {
  const auto symbols = symbols_of(image);
  ImageSizes sizes{0, symbols.at("pimfast_variables_end") - symbols.at("pimfast_wram_begin")};
  for (const auto& [name, n_instructions] : symbols) {
    const bool is_estimate = name.substr(0, kEstimatePrefix.size()) == kEstimatePrefix;
    // The linker drops functions that nothing calls, but not their estimates.
    if (is_estimate && symbols.count(name.substr(kEstimatePrefix.size()))) {
      sizes.iram_B += kInstructionBytes * n_instructions;
    }
  }
  return sizes;
}

}  // namespace

std::optional<ImageSizes> sizes_of_image(std::string_view image) {
  if (image.substr(0, SELFMAG) != ELFMAG) return std::nullopt;
  try {
    return image.at(EI_CLASS) == ELFCLASS32 ? of_dpu_executable(image) : of_simulated_kernel(image);
  } catch (const std::out_of_range&) {
    return std::nullopt;
  }
}

std::optional<ImageSizes> sizes_of_file(const char* path) {
  std::ostringstream image;
  image << std::ifstream(path, std::ios::binary).rdbuf();
  return sizes_of_image(image.str());
}

}  // namespace pimfast
