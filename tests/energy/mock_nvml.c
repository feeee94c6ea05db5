// NVML for two GPUs. The second draws twice the power of the first, and is 10 degrees warmer.
// As on a measured H200, the counter moves every 100 ms, a read takes 3 ms and now and then 12, and
// the board draws 123 W when idle and 426 W when busy.
//
// A GPU is busy from the making of the file $MOCK_NVML_BUSY on. $MOCK_NVML_PERIOD_MS gives another
// period, and $MOCK_NVML_FAULT is "driver", "counter", "stuck" or "thermometer".
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { SUCCESS, UNINITIALIZED, INVALID_ARGUMENT, NOT_SUPPORTED, DRIVER_NOT_LOADED = 9 };
enum { N_GPUS = 2, IDLE_W = 123, BUSY_W = 426, IDLE_C = 38, BUSY_C = 49 };

static atomic_int n_users, n_reads;

static int has_fault(const char* name) {
  const char* fault = getenv("MOCK_NVML_FAULT");
  return fault && !strcmp(fault, name);
}

static int64_t in_ms(struct timespec time) { return time.tv_sec * 1000 + time.tv_nsec / 1000000; }

static int64_t last_move_ms(void) {
  const char* chosen = getenv("MOCK_NVML_PERIOD_MS");
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  return in_ms(now) - in_ms(now) % (chosen ? atoi(chosen) : 100);
}

static int64_t busy_ms_until(int64_t time_ms) {
  const char* path = getenv("MOCK_NVML_BUSY");
  struct stat file;
  if (!path || stat(path, &file) || in_ms(file.st_mtim) > time_ms) return 0;
  return time_ms - in_ms(file.st_mtim);
}

int nvmlInit_v2(void) {
  if (has_fault("driver")) return DRIVER_NOT_LOADED;
  ++n_users;
  return SUCCESS;
}

int nvmlShutdown(void) {
  --n_users;
  return SUCCESS;
}

const char* nvmlErrorString(int status) {
  if (status == DRIVER_NOT_LOADED) return "Driver Not Loaded";
  return status == NOT_SUPPORTED ? "Not Supported" : "Unknown Error";
}

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = N_GPUS;
  return SUCCESS;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, const int** device) {
  static const int indices[N_GPUS] = {0, 1};
  if (!n_users) return UNINITIALIZED;
  if (index >= N_GPUS) return INVALID_ARGUMENT;
  *device = &indices[index];
  return SUCCESS;
}

int nvmlDeviceGetTotalEnergyConsumption(const int* device, unsigned long long* energy_mJ) {
  if (has_fault("counter")) return NOT_SUPPORTED;
  usleep(++n_reads % 16 ? 3000 : 12000);
  const int64_t time_ms = has_fault("stuck") ? 1 : last_move_ms();
  // From a recent epoch, so that the microjoules stay exact as doubles.
  const int64_t idle_mJ = IDLE_W * (time_ms % 10000000000);
  *energy_mJ = (1 + *device) * (idle_mJ + (BUSY_W - IDLE_W) * busy_ms_until(time_ms));
  return SUCCESS;
}

int nvmlDeviceGetTemperature(const int* device, int sensor, unsigned* temperature_C) {
  if (sensor != 0) return INVALID_ARGUMENT;
  if (has_fault("thermometer")) return NOT_SUPPORTED;
  *temperature_C = 10 * *device + (busy_ms_until(last_move_ms()) ? BUSY_C : IDLE_C);
  return SUCCESS;
}

int nvmlDeviceGetName(const int* device, char* text, unsigned size) {
  snprintf(text, size, "Mock %d", has_fault("unlike") ? *device : 0);
  return SUCCESS;
}

int nvmlDeviceGetUUID(const int* device, char* text, unsigned size) {
  snprintf(text, size, "GPU-%d0-mock", *device);
  return SUCCESS;
}
