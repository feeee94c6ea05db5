// As much of the runtime's binary interface as pimfast needs, so that it builds without CUDA.
#pragma once

#include <cstddef>
#include <cstdint>

using Stream = void*;
using Graph = void*;
using GraphNode = void*;

struct Extent {
  unsigned x, y, z;

  uint64_t volume() const { return uint64_t{x} * y * z; }
};

// A cudaExtent or a cudaPos. For an array, its width counts elements, and otherwise bytes.
struct Box {
  size_t width, height, depth;

  size_t volume() const { return width * (height ? height : 1) * (depth ? depth : 1); }
};

struct PitchedPointer {
  char* address;
  size_t pitch_B, width_B, height;
};

struct ChannelFormat {
  int bits[4], kind;

  size_t size_B() const { return (bits[0] + bits[1] + bits[2] + bits[3]) / 8; }
};

struct CopyEnd {
  void* array;
  Box position;
  PitchedPointer pointer;
};

struct Copy3D {
  CopyEnd from, to;
  Box extent;
  int kind;
};

struct LaunchConfiguration {
  Extent grid, block;
  size_t shared_B;
  Stream stream;
};

struct KernelNode {
  const void* kernel;
  Extent grid, block;
  unsigned shared_B;
};

struct FillNode {
  char* address;
  size_t pitch_B;
  unsigned value, element_B;
  size_t width, height;
};

struct Location {
  int kind, number;
};

struct HostNode {
  void (*function)(void*);
  void* data;
};

// The bits of a cudaMemcpyKind, unless it leaves the direction to the addresses.
constexpr int kToDevice = 1, kFromDevice = 2, kByAddress = 4;
// Of a cudaMemPoolAttr.
constexpr int kReleaseThreshold = 4;
constexpr int kNotReady = 600;
constexpr unsigned kMappedFlag = 2;
