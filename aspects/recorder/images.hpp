// How much of a kernel a load writes into each DPU.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace pimfast {

struct ImageSizes {
  uint64_t iram_B, wram_B;
};

// Both read a DPU's executable or the simulator's. Anything else has no sizes.
std::optional<ImageSizes> sizes_of_image(std::string_view image);
std::optional<ImageSizes> sizes_of_file(const char* path);

}  // namespace pimfast
