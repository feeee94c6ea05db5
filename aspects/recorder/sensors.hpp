// Energy from Linux powercap and temperature from hwmon, or either from a GPU.
#pragma once

#include <mutex>
#include <vector>

#include "log.hpp"
#include "nvml.hpp"

namespace pimfast {

// $PIMFAST_ENERGY lists powercap zones and $PIMFAST_TEMPERATURE lists hwmon files, one a line.
// Either may be "nvml:N" instead. $PIMFAST_ENERGY_PERIOD_US is the measured period of a counter.
class Sensors {
 public:
  struct Moment {
    uint64_t time_ns = 0;
    // Since this process first looked, and as the counters show it.
    uint64_t energy_uJ = 0, counter_uJ = 0;
    // Of the hottest sensor. Negative if there is none.
    int64_t temperature_mC = -1;
  };

  Sensors();
  static bool are_wanted();

  // The ends of a span of time. The clock is read on the inner side, so no read counts as time.
  Moment start();
  Moment stop();
  // From now on, no counter can wrap round twice unseen, and no read waits for a GPU.
  void keep_sampling();
  void add_readings(Line& line, const Moment& start, const Moment& stop) const;

 private:
  struct Zone {
    std::string folder;
    int64_t last_uJ = -1;
  };

  void sample_zones();
  Moment read_energy();

  const uint64_t period_us_;  // 0 unless it was measured.
  std::mutex mutex_;
  std::once_flag sampling_;
  std::vector<Zone> zones_;
  std::vector<std::string> thermometers_;
  GpuSensor *gpu_energy_ = nullptr, *gpu_temperature_ = nullptr;
  uint64_t energy_uJ_ = 0;
};

}  // namespace pimfast
