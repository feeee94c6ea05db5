// The null device's streams, events and graphs. All work is done as soon as it is queued.
#include <chrono>
#include <list>

#include "shared.hpp"

namespace null_device {
namespace {

using Clock = std::chrono::steady_clock;
using Work = std::function<int()>;

// A graph's nodes run in the order in which they were added. A node's handle is its address.
using Nodes = std::list<Work>;

struct StreamState {
  unsigned flags;
  int priority;
};

struct Event {
  Clock::time_point time;
  Nodes* captured_in = nullptr;
};

// The graph into which each stream is being captured.
using Captures = pimfast::Known<Nodes*>;

Nodes* capture_of(Stream stream) { return Captures::at(stream).value_or(nullptr); }

// The default streams have small numbers as their handles.
StreamState state_of(Stream stream) {
  return reinterpret_cast<uintptr_t>(stream) > 2 ? *static_cast<StreamState*>(stream)
                                                 : StreamState{};
}

int add_node(GraphNode* node, Nodes* graph, Work work) {
  graph->push_back(std::move(work));
  return give<GraphNode>(node, &graph->back());
}

int run(const Nodes& graph) {
  for (const Work& work : graph) {
    if (const int error = work()) return error;
  }
  return kSuccess;
}

int capture_status(Stream stream, int* status, uint64_t* id) {
  give(id, uint64_t{reinterpret_cast<uintptr_t>(capture_of(stream))});
  return give<int>(status, capture_of(stream) != nullptr);
}

}  // namespace

int enqueue(Stream stream, Work work) {
  Nodes* const graph = capture_of(stream);
  return graph ? add_node(nullptr, graph, std::move(work)) : work();
}

extern "C" {

int cudaStreamCreateWithPriority(Stream* stream, unsigned flags, int priority) {
  return give<Stream>(stream, new StreamState{flags, priority});
}
int cudaStreamCreateWithFlags(Stream* stream, unsigned flags) {
  return give<Stream>(stream, new StreamState{flags, 0});
}
int cudaStreamCreate(Stream* stream) { return give<Stream>(stream, new StreamState{}); }
int cudaStreamDestroy(StreamState* stream) { return delete stream, kSuccess; }
int cudaStreamGetFlags(Stream stream, unsigned* flags) {
  return give(flags, state_of(stream).flags);
}
int cudaStreamGetPriority(Stream stream, int* priority) {
  return give(priority, state_of(stream).priority);
}
int cudaStreamGetId(Stream stream, uintptr_t* id) {
  return give(id, reinterpret_cast<uintptr_t>(stream));
}
int cudaStreamGetDevice(Stream, int* device) { return give(device, 0); }
int cudaStreamSetAttribute() { return kSuccess; }
int cudaStreamSynchronize(Stream stream) {
  return capture_of(stream) ? fail(kUnsupportedInCapture) : kSuccess;
}
int cudaStreamQuery() { return kSuccess; }
// A stream that waits for a captured event is captured too.
int cudaStreamWaitEvent(Stream stream, const Event* event) {
  for (const auto& [captured, graph] : Captures::all()) {
    if (graph == event->captured_in) Captures::set(stream, graph);
  }
  return kSuccess;
}
int cudaLaunchHostFunc(Stream stream, void (*function)(void*), void* data) {
  return enqueue(stream, [=] { return function(data), kSuccess; });
}
int cudaStreamAddCallback(Stream stream, void (*function)(Stream, int, void*), void* data) {
  return enqueue(stream, [=] { return function(stream, kSuccess, data), kSuccess; });
}

int cudaEventCreate(Event** event) { return give(event, new Event); }
int cudaEventDestroy(Event* event) { return delete event, kSuccess; }
int cudaEventRecord(Event* event, Stream stream) {
  return give(event, {Clock::now(), capture_of(stream)});
}
int cudaEventSynchronize() { return kSuccess; }
int cudaEventQuery() { return kSuccess; }
int cudaEventElapsedTime(float* ms, const Event* start, const Event* end) {
  return give(ms, std::chrono::duration<float, std::milli>(end->time - start->time).count());
}

int cudaStreamBeginCapture(Stream stream) {
  if (capture_of(stream)) return fail(kIllegalState);
  return Captures::set(stream, new Nodes), kSuccess;
}
int cudaStreamEndCapture(Stream stream, Nodes** graph) {
  if (!(*graph = capture_of(stream))) return fail(kIllegalState);
  for (const auto& [captured, own] : Captures::all()) {
    if (own == *graph) Captures::erase(captured);
  }
  return kSuccess;
}
int cudaStreamIsCapturing(Stream stream, int* status) {
  return capture_status(stream, status, nullptr);
}
int cudaStreamGetCaptureInfo(Stream stream, int* status, uint64_t* id) {
  return capture_status(stream, status, id);
}
int cudaThreadExchangeStreamCaptureMode() { return kSuccess; }

int cudaGraphCreate(Nodes** graph) { return give(graph, new Nodes); }
int cudaGraphClone(Nodes** clone, const Nodes* graph) { return give(clone, new Nodes(*graph)); }
int cudaGraphInstantiate(Nodes** runnable, const Nodes* graph) {
  return give(runnable, new Nodes(*graph));
}
int cudaGraphExecUpdate(Nodes* runnable, const Nodes* graph, void* result, int* result_in_11) {
  *runnable = *graph;
  return give(runtime_major_version() >= 12 ? static_cast<int*>(result) : result_in_11, 0);
}
int cudaGraphUpload() { return kSuccess; }
int cudaGraphLaunch(const Nodes* runnable, Stream stream) {
  return capture_of(stream) ? enqueue(stream, [own = *runnable] { return run(own); })
                            : run(*runnable);
}
int cudaGraphDestroy(Nodes* graph) { return delete graph, kSuccess; }
int cudaGraphExecDestroy(Nodes* runnable) { return delete runnable, kSuccess; }
int cudaGraphGetNodes(Nodes* graph, GraphNode* nodes, size_t* n_nodes) {
  auto next = graph->begin();
  for (size_t index = 0; nodes && index < *n_nodes; ++index) {
    nodes[index] = next == graph->end() ? nullptr : &*next++;
  }
  return give(n_nodes, nodes ? std::min(*n_nodes, graph->size()) : graph->size());
}
int cudaGraphAddDependencies() { return kSuccess; }
int cudaGraphDebugDotPrint() { return kSuccess; }

int cudaGraphAddEmptyNode(GraphNode* node, Nodes* graph) {
  return add_node(node, graph, [] { return kSuccess; });
}
int cudaGraphAddKernelNode(GraphNode* node, Nodes* graph, void*, size_t, const KernelNode* own) {
  const int error = check_launch(own->kernel, own->grid, own->block, own->shared_B);
  return error ? error : add_node(node, graph, skip_kernel);
}
int cudaGraphAddMemcpyNode(GraphNode* node, Nodes* graph, void*, size_t, const Copy3D* box) {
  return add_node(node, graph, [own = *box] { return copy(own); });
}
int cudaGraphAddMemcpyNode1D(GraphNode* node, Nodes* graph, void*, size_t, void* to,
                             const void* from, size_t size) {
  return add_node(node, graph, [=] { return copy(to, from, size); });
}
int cudaGraphAddMemsetNode(GraphNode* node, Nodes* graph, void*, size_t, const FillNode* given) {
  return add_node(node, graph, [own = *given] {
    return fill(own.address, own.pitch_B, own.value, own.width * own.element_B, own.height);
  });
}
int cudaGraphAddHostNode(GraphNode* node, Nodes* graph, void*, size_t, const HostNode* given) {
  return add_node(node, graph, [own = *given] { return own.function(own.data), kSuccess; });
}
int cudaGraphAddChildGraphNode(GraphNode* node, Nodes* graph, void*, size_t, const Nodes* child) {
  return add_node(node, graph, [own = *child] { return run(own); });
}
int cudaGraphKernelNodeSetParams(GraphNode, const KernelNode* own) {
  return check_launch(own->kernel, own->grid, own->block, own->shared_B);
}
int cudaGraphExecKernelNodeSetParams(Graph, GraphNode, const KernelNode* own) {
  return check_launch(own->kernel, own->grid, own->block, own->shared_B);
}

}  // extern "C"

ALSO_WITH(WithFlags, cudaEventCreate)
ALSO_WITH(WithFlags, cudaEventRecord)
ALSO_WITH(WithFlags_ptsz, cudaEventRecord)
ALSO_WITH(WithFlags, cudaGraphInstantiate)
ALSO_WITH(_v2, cudaEventElapsedTime)
ALSO_WITH(_v2, cudaGraphAddDependencies)
ALSO_WITH(_v2, cudaStreamGetCaptureInfo)
ALSO_WITH(_v2_ptsz, cudaStreamGetCaptureInfo)
ALSO_WITH(_ptsz, cudaStreamGetFlags)
ALSO_WITH(_ptsz, cudaStreamGetPriority)
ALSO_WITH(_ptsz, cudaStreamGetId)
ALSO_WITH(_ptsz, cudaStreamGetDevice)
ALSO_WITH(_ptsz, cudaStreamSetAttribute)
ALSO_WITH(_ptsz, cudaStreamSynchronize)
ALSO_WITH(_ptsz, cudaStreamQuery)
ALSO_WITH(_ptsz, cudaStreamWaitEvent)
ALSO_WITH(_ptsz, cudaLaunchHostFunc)
ALSO_WITH(_ptsz, cudaStreamAddCallback)
ALSO_WITH(_ptsz, cudaEventRecord)
ALSO_WITH(_ptsz, cudaStreamBeginCapture)
ALSO_WITH(_ptsz, cudaStreamEndCapture)
ALSO_WITH(_ptsz, cudaStreamIsCapturing)
ALSO_WITH(_ptsz, cudaStreamGetCaptureInfo)
ALSO_WITH(_ptsz, cudaGraphUpload)
ALSO_WITH(_ptsz, cudaGraphLaunch)

}  // namespace null_device
