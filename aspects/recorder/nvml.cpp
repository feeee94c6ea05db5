#include "nvml.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <chrono>
#include <thread>

#include "log.hpp"

// The C library has it, but only libstdc++ declares it.
extern "C" int __cxa_atexit(void (*)(void*), void*, void*) noexcept;

namespace pimfast {
namespace {

constexpr char kLibrary[] = "libnvidia-ml.so.1";
constexpr std::string_view kPrefix = "nvml:";
constexpr int kDieSensor = 0;

template <typename Function>
Function* find(const char* name) {
  static void* const library = dlopen(kLibrary, RTLD_NOW);
  void* const address = library ? dlsym(library, name) : nullptr;
  if (!address) give_up(kLibrary, "the program cannot load it; check its LD_LIBRARY_PATH");
  return reinterpret_cast<Function*>(address);
}

template <typename... Arguments>
void call(const char* name, Arguments... arguments) {
  if (const int status = find<int(Arguments...)>(name)(arguments...)) {
    const std::string cause = find<const char*(int)>("nvmlErrorString")(status);
    give_up(name, (cause + "; check the GPU with nvidia-smi").c_str());
  }
}

}  // namespace

GpuSensor* GpuSensor::open(const std::string& choice, Kind kind, uint64_t period_us) {
  if (choice.rfind(kPrefix, 0) != 0) return nullptr;
  return new GpuSensor(atoi(choice.c_str() + kPrefix.size()), kind, period_us);
}

GpuSensor::GpuSensor(unsigned index, Kind kind, uint64_t period_us)
    : kind_(kind), period_us_(period_us) {
  call("nvmlInit_v2");
  call("nvmlDeviceGetHandleByIndex_v2", index, &device_);
}

uint64_t GpuSensor::read() const {
  if (kind_ == Kind::kEnergy) {
    unsigned long long energy_mJ = 0;
    call("nvmlDeviceGetTotalEnergyConsumption", device_, &energy_mJ);
    return energy_mJ * 1000;
  }
  unsigned temperature_C = 0;
  call("nvmlDeviceGetTemperature", device_, kDieSensor, &temperature_C);
  return temperature_C * uint64_t{1000};
}

uint64_t GpuSensor::value() { return fresh_in_ == getpid() ? latest_.load() : read(); }

void GpuSensor::keep_polling() {
  const pid_t process = getpid();
  if (polling_in_.exchange(process) == process) return;
  reading_ = new std::mutex;
  // atexit, but with an argument.
  __cxa_atexit([](void* self) { static_cast<GpuSensor*>(self)->stop_polling(); }, this, nullptr);
  std::thread([this] { poll(); }).detach();
}

void GpuSensor::stop_polling() {
  if (polling_in_ != getpid()) return;
  const std::lock_guard lock(*reading_);
  is_stopped_ = true;
  fresh_in_ = 0;
}

// The counter is left alone for most of its period, and then watched until it moves.
void GpuSensor::poll() {
  for (bool is_first = true;; is_first = false) {
    bool is_due;
    {
      const std::lock_guard lock(*reading_);
      if (is_stopped_) return;
      const uint64_t now = read();
      is_due = (latest_.exchange(now) == now || is_first) && kind_ == Kind::kEnergy;
      fresh_in_ = getpid();
    }
    const uint64_t pause_us = is_due ? period_us_ / 50 : period_us_ * 3 / 4;
    std::this_thread::sleep_for(std::chrono::microseconds(pause_us));
  }
}

}  // namespace pimfast
