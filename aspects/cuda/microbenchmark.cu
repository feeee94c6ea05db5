// Makes each kind of call of CUDA's runtime, at each size. The tracer times them.
//
//   [PIMFAST_DEVICE=NUMBER_OR_NAME] host SIZE...
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <string>

constexpr int kThreads = 256, kLaunches = 20, kMostBlocks = 16;

__global__ void empty() {}

static void check(cudaError_t error) {
  if (error == cudaSuccess) return;
  fprintf(stderr, "CUDA returned the error %d: %s\n", error, cudaGetErrorString(error));
  exit(1);
}

static void choose_device(const char* wanted) {
  int n_devices;
  check(cudaGetDeviceCount(&n_devices));
  char* end;
  const long number = strtol(wanted, &end, 10);
  std::string known;
  for (int device = 0; device < n_devices; ++device) {
    cudaDeviceProp properties;
    check(cudaGetDeviceProperties(&properties, device));
    if (*end ? strcasestr(properties.name, wanted) != nullptr : device == number) {
      return check(cudaSetDevice(device));
    }
    known += (device ? ", " : "") + std::to_string(device) + " (" + properties.name + ")";
  }
  fprintf(stderr, "there is no device %s; choose from %s\n", wanted, known.c_str());
  exit(1);
}

static void move_data(size_t size_B) {
  void *first, *second, *pinned, *pageable = malloc(size_B), *untouched = malloc(size_B);
  check(pageable && untouched ? cudaSuccess : cudaErrorMemoryAllocation);
  check(cudaMalloc(&first, size_B));
  check(cudaMalloc(&second, size_B));
  check(cudaMallocHost(&pinned, size_B));
  memset(pinned, 1, size_B), memset(pageable, 1, size_B);
  check(cudaMemset(first, 0, size_B));
  check(cudaMemcpy(second, first, size_B, cudaMemcpyDeviceToDevice));
  for (void* host : {pinned, pageable}) {
    check(cudaMemcpy(first, host, size_B, cudaMemcpyHostToDevice));
    check(cudaMemcpy(host, first, size_B, cudaMemcpyDeviceToHost));
  }
  check(cudaMemcpy(untouched, first, size_B, cudaMemcpyDeviceToHost));
  check(cudaDeviceSynchronize());
  check(cudaFree(first));
  check(cudaFree(second));
  check(cudaFreeHost(pinned));
  free(pageable), free(untouched);
}

int main(int argc, char** argv) {
  if (const char* wanted = getenv("PIMFAST_DEVICE")) choose_device(wanted);
  for (int launch = 0; launch < kLaunches; ++launch) {
    for (int n_blocks = 1; n_blocks <= kMostBlocks; n_blocks *= 4) empty<<<n_blocks, kThreads>>>();
  }
  check(cudaGetLastError());
  for (int index = 1; index < argc; ++index) move_data(strtoull(argv[index], nullptr, 10));
}
