// pipeline N N_CHUNKS [check]: scales N floats in chunks, which take turns on two streams.
#include <cstdlib>

template <int kFactor>
__global__ void scale(float* values, int n) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index < n) values[index] *= kFactor;
}

int main(int argc, char** argv) {
  const int n = atoi(argv[1]), n_chunks = atoi(argv[2]);
  cudaDeviceProp properties;
  if (cudaGetDeviceProperties(&properties, 0) || properties.major < 1) return 3;
  const int n_threads = properties.warpSize * 8 * (properties.multiProcessorCount > 0);
  float *host, *device;
  cudaStream_t streams[2];
  cudaMallocHost(&host, sizeof(float) * n * n_chunks);
  cudaMalloc(&device, sizeof(float) * n * n_chunks);
  cudaStreamCreate(&streams[0]);
  cudaStreamCreate(&streams[1]);
  host[0] = 1;
  for (int chunk = 0; chunk < n_chunks; ++chunk) {
    const cudaStream_t stream = streams[chunk % 2];
    float *from = host + size_t(n) * chunk, *to = device + size_t(n) * chunk;
    cudaMemcpyAsync(to, from, sizeof(float) * n, cudaMemcpyHostToDevice, stream);
    scale<2><<<(n + n_threads - 1) / n_threads, n_threads, 0, stream>>>(to, n);
    cudaMemcpyAsync(from, to, sizeof(float) * n, cudaMemcpyDefault, stream);
  }
  cudaDeviceSynchronize();
  float* fresh = static_cast<float*>(malloc(sizeof(float) * n));
  cudaMemcpy(fresh, device, sizeof(float) * n, cudaMemcpyDeviceToHost);
  cudaFree(device);
  return cudaGetLastError() || (argc > 3 && fresh[0] != 2);
}
