// What an H200 says of itself: by the tables for compute capability 9.0 in NVIDIA's CUDA C++
// Programming Guide, and by published queries of that device. The null device answers so.
#pragma once

#include <cstring>

#include "types.hpp"

namespace h200 {

constexpr size_t kMemory_B = 150'109'880'320;
constexpr int kMaxThreads = 1024, kMaxDepth = 64, kMaxRows = 65535, kMaxColumns = 0x7FFFFFFF;
constexpr int kWarp = 32, kProcessors = 132, kThreadsPerProcessor = 2048, kBlocksPerProcessor = 32;
// A block's shared memory: without asking, at most, and what the system adds to it.
constexpr int kSharedMemory_B = 49152, kMostShared_B = 232448, kReservedShared_B = 1024;
constexpr int kSharedPerProcessor_B = 233472;

// Visits each fact that is not 0, with its number in cudaDeviceAttr, its place in the
// cudaDeviceProp of CUDA 11 and 12, and its place in that of CUDA 13. A 0 says that it has none.
template <class Visit>
void for_each_fact(Visit visit) {
  visit(0, 288, 288, size_t{kMemory_B});               // totalGlobalMem
  visit(8, 296, 296, size_t{kSharedMemory_B});         // sharedMemPerBlock
  visit(12, 304, 304, 65536);                          // regsPerBlock
  visit(10, 308, 308, kWarp);                          // warpSize
  visit(11, 312, 312, size_t{2147483647});             // memPitch
  visit(1, 320, 320, kMaxThreads);                     // maxThreadsPerBlock
  visit(2, 324, 324, kMaxThreads);                     // maxThreadsDim[0]
  visit(3, 328, 328, kMaxThreads);                     // maxThreadsDim[1]
  visit(4, 332, 332, kMaxDepth);                       // maxThreadsDim[2]
  visit(5, 336, 336, kMaxColumns);                     // maxGridSize[0]
  visit(6, 340, 340, kMaxRows);                        // maxGridSize[1]
  visit(7, 344, 344, kMaxRows);                        // maxGridSize[2]
  visit(13, 348, 0, 1980000);                          // clockRate
  visit(9, 352, 352, size_t{65536});                   // totalConstMem
  visit(75, 360, 360, 9);                              // major
  visit(14, 368, 368, size_t{512});                    // textureAlignment
  visit(51, 376, 376, size_t{32});                     // texturePitchAlignment
  visit(15, 384, 0, 1);                                // deviceOverlap
  visit(16, 388, 384, kProcessors);                    // multiProcessorCount
  visit(19, 400, 392, 1);                              // canMapHostMemory
  visit(21, 408, 396, 131072);                         // maxTexture1D
  visit(77, 412, 400, 32768);                          // maxTexture1DMipmap
  visit(69, 416, 0, 268435456);                        // maxTexture1DLinear
  visit(22, 420, 404, 131072);                         // maxTexture2D[0]
  visit(23, 424, 408, 65536);                          // maxTexture2D[1]
  visit(73, 428, 412, 32768);                          // maxTexture2DMipmap[0]
  visit(74, 432, 416, 32768);                          // maxTexture2DMipmap[1]
  visit(70, 436, 420, 131072);                         // maxTexture2DLinear[0]
  visit(71, 440, 424, 65000);                          // maxTexture2DLinear[1]
  visit(72, 444, 428, 2097120);                        // maxTexture2DLinear[2]
  visit(45, 448, 432, 32768);                          // maxTexture2DGather[0]
  visit(46, 452, 436, 32768);                          // maxTexture2DGather[1]
  visit(24, 456, 440, 16384);                          // maxTexture3D[0]
  visit(25, 460, 444, 16384);                          // maxTexture3D[1]
  visit(26, 464, 448, 16384);                          // maxTexture3D[2]
  visit(47, 468, 452, 8192);                           // maxTexture3DAlt[0]
  visit(48, 472, 456, 8192);                           // maxTexture3DAlt[1]
  visit(49, 476, 460, 32768);                          // maxTexture3DAlt[2]
  visit(52, 480, 464, 32768);                          // maxTextureCubemap
  visit(42, 484, 468, 32768);                          // maxTexture1DLayered[0]
  visit(43, 488, 472, 2048);                           // maxTexture1DLayered[1]
  visit(27, 492, 476, 32768);                          // maxTexture2DLayered[0]
  visit(28, 496, 480, 32768);                          // maxTexture2DLayered[1]
  visit(29, 500, 484, 2048);                           // maxTexture2DLayered[2]
  visit(53, 504, 488, 32768);                          // maxTextureCubemapLayered[0]
  visit(54, 508, 492, 2046);                           // maxTextureCubemapLayered[1]
  visit(55, 512, 496, 32768);                          // maxSurface1D
  visit(56, 516, 500, 131072);                         // maxSurface2D[0]
  visit(57, 520, 504, 65536);                          // maxSurface2D[1]
  visit(58, 524, 508, 16384);                          // maxSurface3D[0]
  visit(59, 528, 512, 16384);                          // maxSurface3D[1]
  visit(60, 532, 516, 16384);                          // maxSurface3D[2]
  visit(61, 536, 520, 32768);                          // maxSurface1DLayered[0]
  visit(62, 540, 524, 2048);                           // maxSurface1DLayered[1]
  visit(63, 544, 528, 32768);                          // maxSurface2DLayered[0]
  visit(64, 548, 532, 32768);                          // maxSurface2DLayered[1]
  visit(65, 552, 536, 2048);                           // maxSurface2DLayered[2]
  visit(66, 556, 540, 32768);                          // maxSurfaceCubemap
  visit(67, 560, 544, 32768);                          // maxSurfaceCubemapLayered[0]
  visit(68, 564, 548, 2046);                           // maxSurfaceCubemapLayered[1]
  visit(30, 568, 552, size_t{512});                    // surfaceAlignment
  visit(31, 576, 560, 1);                              // concurrentKernels
  visit(32, 580, 564, 1);                              // ECCEnabled
  visit(33, 584, 568, 1);                              // pciBusID
  visit(40, 600, 584, 3);                              // asyncEngineCount
  visit(41, 604, 588, 1);                              // unifiedAddressing
  visit(36, 608, 0, 3201000);                          // memoryClockRate
  visit(37, 612, 592, 6144);                           // memoryBusWidth
  visit(38, 616, 596, 62914560);                       // l2CacheSize
  visit(108, 620, 600, 39321600);                      // persistingL2CacheMaxSize
  visit(39, 624, 604, kThreadsPerProcessor);           // maxThreadsPerMultiProcessor
  visit(78, 628, 608, 1);                              // streamPrioritiesSupported
  visit(79, 632, 612, 1);                              // globalL1CacheSupported
  visit(80, 636, 616, 1);                              // localL1CacheSupported
  visit(81, 640, 624, size_t{kSharedPerProcessor_B});  // sharedMemPerMultiprocessor
  visit(82, 648, 632, 65536);                          // regsPerMultiprocessor
  visit(83, 652, 636, 1);                              // managedMemory
  visit(87, 668, 0, 2);                                // singleToDoublePrecisionPerfRatio
  visit(89, 676, 656, 1);                              // concurrentManagedAccess
  visit(90, 680, 660, 1);                              // computePreemptionSupported
  visit(91, 684, 664, 1);                              // canUseHostPointerForRegisteredMem
  visit(95, 688, 668, 1);                              // cooperativeLaunch
  visit(96, 692, 0, 1);                                // cooperativeMultiDeviceLaunch
  visit(97, 696, 672, size_t{kMostShared_B});          // sharedMemPerBlockOptin
  visit(106, 712, 688, kBlocksPerProcessor);           // maxBlocksPerMultiProcessor
  visit(109, 716, 692, 134217728);                     // accessPolicyMaxWindowSize
  visit(111, 720, 696, size_t{kReservedShared_B});     // reservedSharedMemPerBlock
  visit(99, 728, 704, 1);                              // hostRegisterSupported
  visit(112, 732, 708, 1);                             // sparseCudaArraySupported
  visit(113, 736, 712, 1);                             // hostRegisterReadOnlySupported
  visit(114, 740, 716, 1);                             // timelineSemaphoreInteropSupported
  visit(115, 744, 720, 1);                             // memoryPoolsSupported
  visit(116, 748, 724, 1);                             // gpuDirectRDMASupported
  visit(117, 752, 728, 1);                             // gpuDirectRDMAFlushWritesOptions
  visit(118, 756, 732, 100);                           // gpuDirectRDMAWritesOrdering
  visit(119, 760, 736, 1);                             // memoryPoolSupportedHandleTypes
  visit(121, 764, 740, 1);                             // deferredMappingCudaArraySupported
  visit(125, 768, 744, 1);                             // ipcEventSupported
  visit(120, 772, 748, 1);                             // clusterLaunch
  visit(0, 776, 752, 1);                               // unifiedFunctionPointers
  visit(126, 0, 0, 4);                                 // memSyncDomainCount
  visit(131, 0, 760, -1);                              // deviceNumaId
}

inline void describe(void* properties, int major_version) {
  const size_t size_B = major_version <= 11 ? 728 : major_version == 12 ? 1032 : 1008;
  char* const bytes = static_cast<char*>(memset(properties, 0, size_B));
  strcpy(bytes, "pimfast null device");
  for_each_fact([&](int, size_t place_in_12, size_t place_in_13, auto value) {
    const size_t place = major_version >= 13 ? place_in_13 : place_in_12;
    if (place && place < size_B) *reinterpret_cast<decltype(value)*>(bytes + place) = value;
  });
}

inline int attribute(int wanted) {
  int found = 0;
  for_each_fact([&](int number, size_t, size_t, auto value) {
    if (number == wanted) found = static_cast<int>(value);
  });
  return found;
}

// The blocks that one processor holds at once, if registers set no limit.
inline int resident_blocks(int n_threads, size_t shared_B) {
  if (n_threads < 1 || n_threads > kMaxThreads || shared_B > kMostShared_B) return 0;
  const int by_threads = kThreadsPerProcessor / kWarp / ((n_threads + kWarp - 1) / kWarp);
  const int by_memory = kSharedPerProcessor_B / (shared_B + kReservedShared_B);
  const int by_both = by_threads < by_memory ? by_threads : by_memory;
  return by_both < kBlocksPerProcessor ? by_both : kBlocksPerProcessor;
}

}  // namespace h200
