// The tracer's own calls of OpenCL. It builds without OpenCL's headers.
#pragma once

#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

#include "../described/call.hpp"

using Queue = void*;
using Buffer = void*;
using Event = void*;

namespace {

constexpr uint64_t kOutOfOrder = 1 << 0, kProfiling = 1 << 1;

template <class Result = int, class... Arguments>
Result call_real(const char* name, Arguments... arguments) {
  void* const function = pimfast::real_function(name, "libOpenCL.so.1");
  return reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
}

// Calls one of the functions like clGetDeviceInfo.
template <class Answer>
Answer ask(const char* function, const void* object, unsigned question) {
  Answer answer{};
  call_real(function, object, question, sizeof answer, &answer, nullptr);
  return answer;
}

struct Name {
  char text[512];
};

void finish(Queue queue) {
  static void* const wait = pimfast::real_function("clFinish", "libOpenCL.so.1");
  reinterpret_cast<int (*)(Queue)>(wait)(queue);
}

std::string kernel_name(void* kernel) {
  constexpr unsigned kFunctionName = 0x1190;
  return ask<Name>("clGetKernelInfo", kernel, kFunctionName).text;
}

void note_queue(Queue queue, void* device) {
  constexpr unsigned kName = 0x102B, kMemory = 0x101F, kProperties = 0x1093;
  if (ask<uint64_t>("clGetCommandQueueInfo", queue, kProperties) & kOutOfOrder) {
    pimfast::note_lack("order", "");
  }
  pimfast::note_device(ask<Name>("clGetDeviceInfo", device, kName).text,
                       ask<uint64_t>("clGetDeviceInfo", device, kMemory));
}

// PoCL compiles a kernel when it first meets a size of work groups, which is no time of the launch.
// The tracer learns of that from the launch's profile, so it turns profiling on.
bool needs_profile(void* device) {
  constexpr unsigned kPlatform = 0x1031, kPlatformName = 0x0902;
  void* const platform = ask<void*>("clGetDeviceInfo", device, kPlatform);
  return pimfast::is_awaiting() &&
         strstr(ask<Name>("clGetPlatformInfo", platform, kPlatformName).text, "Portable Computing");
}

Queue create_queue(void* context, void* device, uint64_t properties, int* error) {
  properties |= kProfiling * needs_profile(device);
  return call_real<Queue>("clCreateCommandQueue", context, device, properties, error);
}

Queue create_queue(void* context, void* device, const uint64_t* given, int* error) {
  constexpr uint64_t kProperties = 0x1093;
  std::vector<uint64_t> pairs = {kProperties, kProfiling * needs_profile(device)};
  for (; given && *given; given += 2) {
    if (*given == kProperties) {
      pairs[1] |= given[1];
    } else {
      pairs.insert(pairs.end(), given, given + 2);
    }
  }
  pairs.push_back(0);
  return call_real<Queue>("clCreateCommandQueueWithProperties", context, device, pairs.data(),
                          error);
}

int launch(Queue queue, void* kernel, unsigned n_dimensions, const size_t* offset,
           const size_t* global, const size_t* local, unsigned n_events, const Event* events,
           Event* wanted) {
  constexpr unsigned kDevice = 0x1091, kQueued = 0x1280, kStarted = 0x1282;
  // Any start takes less than this, and any compilation more.
  constexpr uint64_t kLongestStart_ns = 500'000;
  void* const device = ask<void*>("clGetCommandQueueInfo", queue, kDevice);
  static const bool is_profiled = needs_profile(device);
  pimfast::note_device_in_use(reinterpret_cast<uintptr_t>(device));
  Event own = nullptr;
  Event* const event = wanted || !is_profiled || !pimfast::is_awaiting() ? wanted : &own;
  pimfast::TracedCall::present()->start();
  const int error = call_real("clEnqueueNDRangeKernel", queue, kernel, n_dimensions, offset, global,
                              local, n_events, events, event);
  if (error || !is_profiled || !pimfast::is_awaiting()) return error;
  finish(queue);
  const uint64_t waited_ns = ask<uint64_t>("clGetEventProfilingInfo", *event, kStarted) -
                             ask<uint64_t>("clGetEventProfilingInfo", *event, kQueued);
  if (waited_ns > kLongestStart_ns) pimfast::TracedCall::present()->leave_out(waited_ns);
  if (own) call_real("clReleaseEvent", own);
  return error;
}

}  // namespace
