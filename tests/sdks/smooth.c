// smooth N N_PASSES: works N_PASSES times on N floats, and reads them back on a second queue.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdlib.h>

static const char* kSource =
    "kernel void smooth(global float* values) {"
    "  float value = values[get_global_id(0)];"
    "  for (int step = 0; step < 20; ++step) value = sqrt(value * value + 1);"
    "  values[get_global_id(0)] = value;"
    "}";

int main(int argc, char** argv) {
  const size_t n_threads = 64, n = (atol(argv[1]) + n_threads - 1) / n_threads * n_threads;
  const int n_passes = argc > 2 ? atoi(argv[2]) : 1;
  float* values = malloc(n * sizeof(float));
  cl_platform_id platform;
  cl_device_id device;
  cl_event done;
  for (size_t index = 0; index < n; ++index) values[index] = 0;
  if (clGetPlatformIDs(1, &platform, NULL)) return 3;
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_program program = clCreateProgramWithSource(context, 1, &kSource, NULL, NULL);
  clBuildProgram(program, 1, &device, "", NULL, NULL);
  cl_kernel kernel = clCreateKernel(program, "smooth", NULL);
  cl_command_queue work = clCreateCommandQueue(context, device, 0, NULL);
  cl_command_queue reads = clCreateCommandQueue(context, device, 0, NULL);
  cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, n * sizeof(float), NULL, NULL);
  clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
  clEnqueueWriteBuffer(work, buffer, CL_FALSE, 0, n * sizeof(float), values, 0, NULL, NULL);
  for (int pass = 0; pass < n_passes; ++pass) {
    clEnqueueNDRangeKernel(work, kernel, 1, NULL, &n, &n_threads, 0, NULL, &done);
  }
  clEnqueueReadBuffer(reads, buffer, CL_TRUE, 0, n * sizeof(float), values, 1, &done, NULL);
  clRetainMemObject(buffer);
  clReleaseMemObject(buffer);
  clReleaseMemObject(buffer);
  return values[0] < 1;
}
