// A kernel: a native executable, with the symbols and first contents of a DPU's memory.
#pragma once

#include <dpu.h>

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "descriptor.hpp"

struct dpu_program_t {
  struct Section {
    uint64_t slot_offset, size;
    std::string_view content;  // Zeros follow it, up to `size`.
  };

  std::string image;
  pimfast::simulator::Descriptor executable;
  std::vector<Section> sections;
  std::map<std::string, dpu_symbol_t, std::less<>> symbols;
  uint64_t wram_bytes = 0;
};

namespace pimfast::simulator {

// Equal images give the same program, which lives as long as the process.
dpu_error_t read_program(std::string_view image, const char* name, dpu_program_t*& program);

}  // namespace pimfast::simulator
