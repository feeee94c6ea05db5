// Makes each traced call of OpenCL on the first device, at each size. The tracer times them.
//
//   host SIZE...
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kThreads = 64, kLaunches = 20, kMostGroups = 16 };

static cl_context context;
static cl_command_queue queue;

static void check(cl_int error) {
  if (error == CL_SUCCESS) return;
  fprintf(stderr, "OpenCL returned the error %d; is a device installed?\n", error);
  exit(1);
}

static cl_mem buffer_of(cl_mem_flags flags, size_t size_B, void* host) {
  cl_int error;
  cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE | flags, size_B, host, &error);
  check(error);
  return buffer;
}

static void write_to(cl_mem buffer, size_t size_B, const char* host) {
  check(clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, size_B, host, 0, NULL, NULL));
}

static void read_from(cl_mem buffer, size_t size_B, char* host) {
  check(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, size_B, host, 0, NULL, NULL));
}

static void move_data(size_t size_B) {
  char *host = malloc(size_B), *untouched = malloc(size_B), *unread = malloc(size_B);
  const char zero = 0;
  cl_int error;
  check(host && untouched && unread ? CL_SUCCESS : CL_OUT_OF_HOST_MEMORY);
  memset(host, 1, size_B);
  cl_mem buffers[] = {buffer_of(0, size_B, NULL), buffer_of(0, size_B, NULL),
                      buffer_of(0, size_B, NULL), buffer_of(CL_MEM_COPY_HOST_PTR, size_B, host),
                      buffer_of(CL_MEM_USE_HOST_PTR, size_B, host)};
  cl_mem sink = buffer_of(0, size_B, NULL);
  write_to(sink, size_B, unread);
  check(clReleaseMemObject(sink));
  // The first round meets fresh memory, and the second does not.
  for (int round = 0; round < 2; ++round) {
    write_to(buffers[0], size_B, host);
    read_from(buffers[0], size_B, untouched);
    check(clEnqueueCopyBuffer(queue, buffers[0], buffers[1], 0, 0, size_B, 0, NULL, NULL));
    check(clEnqueueFillBuffer(queue, buffers[2], &zero, 1, 0, size_B, 0, NULL, NULL));
    void* mapped = clEnqueueMapBuffer(queue, buffers[0], CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0,
                                      size_B, 0, NULL, NULL, &error);
    check(error);
    check(clEnqueueUnmapMemObject(queue, buffers[0], mapped, 0, NULL, NULL));
    check(clFinish(queue));
  }
  for (size_t index = 0; index < sizeof buffers / sizeof *buffers; ++index) {
    check(clReleaseMemObject(buffers[index]));
  }
  free(host), free(untouched), free(unread);
}

static void launch_nothing(cl_device_id device) {
  const char* source = "kernel void empty(void) {}";
  const size_t n_threads = kThreads;
  cl_int error;
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &error);
  check(error);
  check(clBuildProgram(program, 1, &device, "", NULL, NULL));
  cl_kernel kernel = clCreateKernel(program, "empty", &error);
  check(error);
  for (int launch = 0; launch < kLaunches; ++launch) {
    for (size_t n_groups = 1; n_groups <= kMostGroups; n_groups *= 4) {
      const size_t n_items = n_groups * n_threads;
      check(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &n_items, &n_threads, 0, NULL, NULL));
    }
  }
}

int main(int argc, char** argv) {
  cl_platform_id platform;
  cl_device_id device;
  cl_int error;
  check(clGetPlatformIDs(1, &platform, NULL));
  check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
  context = clCreateContext(NULL, 1, &device, NULL, NULL, &error);
  check(error);
  queue = clCreateCommandQueue(context, device, 0, &error);
  check(error);
  launch_nothing(device);
  for (int index = 1; index < argc; ++index) move_data(strtoull(argv[index], NULL, 10));
  return 0;
}
