#include "sensors.hpp"

#include <algorithm>
#include <fstream>
#include <sstream>
#include <thread>

namespace pimfast {
namespace {

constexpr uint64_t kTemperaturePeriod_us = 100'000;

std::vector<std::string> lines_of(const char* variable) {
  const char* text = getenv(variable);
  std::istringstream stream(text ? text : "");
  std::vector<std::string> lines;
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

// Negative if the file cannot be read.
int64_t number_in(const std::string& path) {
  int64_t number;
  return std::ifstream(path) >> number ? number : -1;
}

uint64_t number_of(const char* variable) {
  const char* text = getenv(variable);
  return text ? strtoull(text, nullptr, 10) : 0;
}

}  // namespace

Sensors::Sensors() : period_us_(number_of("PIMFAST_ENERGY_PERIOD_US")) {
  for (const std::string& choice : lines_of("PIMFAST_ENERGY")) {
    gpu_energy_ = GpuSensor::open(choice, GpuSensor::Kind::kEnergy, period_us_);
    if (!gpu_energy_) zones_.push_back({choice});
  }
  for (const std::string& choice : lines_of("PIMFAST_TEMPERATURE")) {
    gpu_temperature_ =
        GpuSensor::open(choice, GpuSensor::Kind::kTemperature, kTemperaturePeriod_us);
    if (!gpu_temperature_) thermometers_.push_back(choice);
  }
}

bool Sensors::are_wanted() { return getenv("PIMFAST_ENERGY") || getenv("PIMFAST_TEMPERATURE"); }

void Sensors::sample_zones() {
  for (Zone& zone : zones_) {
    const int64_t now_uJ = number_in(zone.folder + "/energy_uj");
    if (now_uJ < 0) continue;
    if (now_uJ < zone.last_uJ) energy_uJ_ += number_in(zone.folder + "/max_energy_range_uj");
    if (zone.last_uJ >= 0) energy_uJ_ += now_uJ - zone.last_uJ;
    zone.last_uJ = now_uJ;
  }
}

Sensors::Moment Sensors::read_energy() {
  Moment moment;
  if (gpu_energy_) {
    moment.energy_uJ = moment.counter_uJ = gpu_energy_->value();
    return moment;
  }
  const std::lock_guard lock(mutex_);
  sample_zones();
  moment.energy_uJ = energy_uJ_;
  for (const Zone& zone : zones_) moment.counter_uJ += std::max<int64_t>(zone.last_uJ, 0);
  return moment;
}

Sensors::Moment Sensors::start() {
  Moment moment = read_energy();
  moment.time_ns = now_ns();
  return moment;
}

Sensors::Moment Sensors::stop() {
  const uint64_t time_ns = now_ns();
  Moment moment = read_energy();
  moment.time_ns = time_ns;
  if (gpu_temperature_) moment.temperature_mC = gpu_temperature_->value();
  for (const std::string& file : thermometers_) {
    moment.temperature_mC = std::max(moment.temperature_mC, number_in(file));
  }
  return moment;
}

void Sensors::keep_sampling() {
  for (GpuSensor* sensor : {gpu_energy_, gpu_temperature_}) {
    if (sensor) sensor->keep_polling();
  }
  if (zones_.empty()) return;
  std::call_once(sampling_, [this] {
    std::thread([this] {
      while (true) {
        std::this_thread::sleep_for(std::chrono::seconds(1));
        const std::lock_guard lock(mutex_);
        sample_zones();
      }
    }).detach();
  });
}

void Sensors::add_readings(Line& line, const Moment& start, const Moment& stop) const {
  (line << "duration_us=").decimal(stop.time_ns - start.time_ns);
  if (gpu_energy_ || !zones_.empty()) {
    // A direct read at the start may have been ahead of the thread that polls.
    line << " energy_uJ=" << std::max(stop.energy_uJ, start.energy_uJ) - start.energy_uJ;
  }
  if (period_us_) (line << " resolution_ms=").decimal(period_us_);
  if (stop.temperature_mC >= 0) (line << " temperature_C=").decimal(stop.temperature_mC);
}

}  // namespace pimfast
