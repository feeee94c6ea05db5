// A sensor of an NVIDIA GPU. NVML is loaded at run time, so nothing needs it to build.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <mutex>
#include <string>

namespace pimfast {

// A read takes milliseconds, which a region would count as its own. So a thread does the reading.
class GpuSensor {
 public:
  enum class Kind { kEnergy, kTemperature };

  // Null unless `choice` is "nvml:N". Never destroyed. The value moves once in `period_us`.
  static GpuSensor* open(const std::string& choice, Kind kind, uint64_t period_us);

  void keep_polling();
  // In microjoules, or in thousandths of a degree. It waits for NVML only if no thread polls.
  uint64_t value();

 private:
  GpuSensor(unsigned index, Kind kind, uint64_t period_us);
  uint64_t read() const;
  void poll();
  // Before NVML itself is torn down, at the program's exit.
  void stop_polling();

  const Kind kind_;
  const uint64_t period_us_;
  void* device_ = nullptr;
  // Each process makes its own, since a fork may inherit one that is locked.
  std::mutex* reading_ = nullptr;
  bool is_stopped_ = false;
  std::atomic<uint64_t> latest_{0};
  // The process that has the thread, and the one in which `latest_` is fresh. A fork has neither.
  std::atomic<pid_t> polling_in_{0}, fresh_in_{0};
};

}  // namespace pimfast
