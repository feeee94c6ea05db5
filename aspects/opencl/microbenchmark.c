// Makes each traced call of OpenCL, at each size. The tracer times them.
//
//   [PIMFAST_DEVICE=NUMBER_OR_NAME] host SIZE...
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kThreads = 64, kLaunches = 20, kMostGroups = 16, kMostDevices = 64 };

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
  char* unread_too = malloc(size_B);
  const char zero = 0;
  cl_int error;
  check(host && untouched && unread && unread_too ? CL_SUCCESS : CL_OUT_OF_HOST_MEMORY);
  memset(host, 1, size_B);
  cl_mem buffers[] = {buffer_of(0, size_B, NULL), buffer_of(0, size_B, NULL),
                      buffer_of(0, size_B, NULL), buffer_of(CL_MEM_COPY_HOST_PTR, size_B, host),
                      buffer_of(CL_MEM_USE_HOST_PTR, size_B, host)};
  cl_mem sink = buffer_of(0, size_B, NULL);
  write_to(sink, size_B, unread), write_to(sink, size_B, unread_too);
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
  free(host), free(untouched), free(unread), free(unread_too);
}

static void move_pinned_data(size_t size_B) {
  cl_int error;
  cl_mem pinned = buffer_of(CL_MEM_ALLOC_HOST_PTR, size_B, NULL);
  cl_mem buffer = buffer_of(0, size_B, NULL);
  char* host = clEnqueueMapBuffer(queue, pinned, CL_TRUE, CL_MAP_WRITE_INVALIDATE_REGION, 0, size_B,
                                  0, NULL, NULL, &error);
  check(error);
  memset(host, 1, size_B);
  write_to(buffer, size_B, host), write_to(buffer, size_B, host), read_from(buffer, size_B, host);
  check(clEnqueueUnmapMemObject(queue, pinned, host, 0, NULL, NULL));
  check(clReleaseMemObject(pinned)), check(clReleaseMemObject(buffer));
}

// Platforms have no fixed order, so the default is the first GPU, or else the first device.
static cl_device_id chosen_device(const char* wanted) {
  cl_platform_id platforms[kMostDevices];
  cl_device_id devices[kMostDevices];
  cl_uint n_platforms, n_devices = 0, n_more;
  check(clGetPlatformIDs(kMostDevices, platforms, &n_platforms));
  for (cl_uint index = 0; index < n_platforms && n_devices < kMostDevices; ++index) {
    const cl_uint room = kMostDevices - n_devices;
    if (clGetDeviceIDs(platforms[index], CL_DEVICE_TYPE_ALL, room, devices + n_devices, &n_more))
      continue;
    n_devices += n_more < room ? n_more : room;
  }
  check(n_devices ? CL_SUCCESS : CL_DEVICE_NOT_FOUND);
  char names[kMostDevices][256], *end = NULL;
  const long number = wanted ? strtol(wanted, &end, 10) : 0;
  for (cl_uint index = 0; index < n_devices; ++index) {
    cl_device_type type;
    check(clGetDeviceInfo(devices[index], CL_DEVICE_TYPE, sizeof type, &type, NULL));
    check(clGetDeviceInfo(devices[index], CL_DEVICE_NAME, sizeof *names, names[index], NULL));
    if (!wanted && type & CL_DEVICE_TYPE_GPU) return devices[index];
    if (wanted && (*end ? !!strcasestr(names[index], wanted) : index == number))
      return devices[index];
  }
  if (!wanted) return devices[0];
  fprintf(stderr, "there is no device %s; choose from", wanted);
  for (cl_uint index = 0; index < n_devices; ++index)
    fprintf(stderr, " %u (%s)", index, names[index]);
  exit(1);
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
  cl_device_id device = chosen_device(getenv("PIMFAST_DEVICE"));
  cl_int error;
  context = clCreateContext(NULL, 1, &device, NULL, NULL, &error);
  check(error);
  queue = clCreateCommandQueue(context, device, 0, &error);
  check(error);
  launch_nothing(device);
  for (int index = 1; index < argc; ++index) {
    move_data(strtoull(argv[index], NULL, 10));
    move_pinned_data(strtoull(argv[index], NULL, 10));
  }
  return 0;
}
