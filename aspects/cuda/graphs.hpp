// Graphs. Their nodes are logged each time that they run, and not when they are captured or added.
#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "../described/call.hpp"
#include "kernels.hpp"
#include "memory.hpp"
#include "streams.hpp"

namespace {

struct Node {
  GraphNode handle;
  pimfast::CallLine call;
};

struct GraphState {
  std::vector<Node> nodes;
  // The stream whose calls go to the one that the graph is launched in.
  std::string origin = "0";
};

struct Graphs {
  std::recursive_mutex mutex;
  std::map<Graph, GraphState> by_handle;
  // For the number of each stream that is being captured, that of the stream which began it.
  std::map<std::string, std::string> origins;
  std::map<std::string, GraphState> by_origin;
};

// Never destroyed, since the application's own destructors may make calls.
Graphs& graphs() {
  static Graphs& instance = *new Graphs;
  return instance;
}

bool is_call(const pimfast::CallLine& call, std::string_view name) { return call.name == name; }

bool capture(const pimfast::CallLine& given) {
  pimfast::CallLine call = given;
  const std::lock_guard lock(graphs().mutex);
  auto& origins = graphs().origins;
  const std::string *queue = call.find("queue"), *awaited = call.find("after_queue");
  if (queue && awaited && origins.count(*awaited)) origins[*queue] = origins[*awaited];
  if (!queue || !origins.count(*queue)) return false;
  graphs().by_origin[origins[*queue]].nodes.push_back({nullptr, call});
  return true;
}

bool is_captured(Stream stream) {
  const std::lock_guard lock(graphs().mutex);
  return graphs().origins.count(std::to_string(queue(stream)));
}

// Waiting for a stream would spoil its capture.
void finish(Stream stream) {
  static void* const wait = pimfast::real_function("cudaStreamSynchronize", nullptr);
  if (!is_captured(stream)) reinterpret_cast<int (*)(Stream)>(wait)(meant(stream));
}

void begin_capture(Stream stream) {
  const std::lock_guard lock(graphs().mutex);
  const std::string number = std::to_string(queue(stream));
  graphs().origins[number] = number;
  graphs().by_origin[number] = {{}, number};
  pimfast::offer_calls_to(capture);
}

void end_capture(Stream stream, Graph graph) {
  const std::lock_guard lock(graphs().mutex);
  const std::string number = std::to_string(queue(stream));
  auto& origins = graphs().origins;
  for (auto entry = origins.begin(); entry != origins.end();) {
    entry = entry->second == number ? origins.erase(entry) : std::next(entry);
  }
  for (Node& node : (graphs().by_handle[graph] = graphs().by_origin[number]).nodes) {
    // Its events have not been recorded yet.
    if (is_call(node.call, "cudaEventRecord")) {
      pimfast::count_records(std::stoi(*node.call.find("queue")), -1);
    }
  }
}

// A graph of null stands for an empty one.
void copy_graph(Graph to, Graph from) {
  const std::lock_guard lock(graphs().mutex);
  graphs().by_handle[to] = from ? graphs().by_handle[from] : GraphState{};
}

void forget_graph(Graph graph) {
  const std::lock_guard lock(graphs().mutex);
  graphs().by_handle.erase(graph);
}

// Nodes that are added by hand run one after the other.
void add_node(Graph graph, GraphNode handle, pimfast::CallLine call) {
  const std::lock_guard lock(graphs().mutex);
  GraphState& state = graphs().by_handle[graph];
  call.log("queue", state.origin);
  state.nodes.push_back({handle, call});
}

void add_copy(Graph graph, size_t size_B, const char* direction, const char* host_memory) {
  auto call = pimfast::CallLine::here("cudaMemcpyAsync");
  call.log("payload_B", size_B), call.log("direction", direction);
  call.log("host_memory", host_memory);
  add_node(graph, nullptr, call);
}

void add_fill(Graph graph, const FillNode& own) {
  auto call = pimfast::CallLine::here("cudaMemsetAsync");
  call.log("payload_B", own.element_B * own.width * own.height);
  add_node(graph, nullptr, call);
}

// A graph of null stands for all, since the node's own is not known.
void set_kernel(Graph graph, GraphNode handle, const KernelNode& own) {
  const std::lock_guard lock(graphs().mutex);
  bool is_known = false;
  for (auto& [key, state] : graphs().by_handle) {
    for (Node& node : state.nodes) {
      if (node.handle != handle || (graph && key != graph)) continue;
      node.call.kernel = kernel_name(own.kernel);
      *node.call.find("n_blocks") = std::to_string(own.grid.volume());
      *node.call.find("n_threads") = std::to_string(own.block.volume());
      is_known = true;
    }
  }
  if (!is_known) pimfast::note_lack("untraced", "changes to the kernels of a captured graph");
}

void add_kernel(Graph graph, GraphNode handle, const KernelNode& own) {
  auto call = pimfast::CallLine::here("cudaLaunchKernel");
  call.kernel = kernel_name(own.kernel);
  call.log("n_blocks", own.grid.volume()), call.log("n_threads", own.block.volume());
  add_node(graph, handle, call);
}

// Returns a graph's calls as they go into a stream.
std::vector<pimfast::CallLine> calls_of(Graph graph, const std::string& stream) {
  const GraphState& state = graphs().by_handle[graph];
  std::vector<pimfast::CallLine> calls;
  for (const Node& node : state.nodes) {
    calls.push_back(node.call);
    for (const char* key : {"queue", "after_queue"}) {
      if (std::string* own = calls.back().find(key); own && *own == state.origin) *own = stream;
    }
  }
  return calls;
}

void add_child(Graph graph, Graph child) {
  const std::lock_guard lock(graphs().mutex);
  GraphState& state = graphs().by_handle[graph];
  for (const auto& call : calls_of(child, state.origin)) state.nodes.push_back({nullptr, call});
}

// One wait times a whole graph. That is a kernel's time only if the graph launches nothing else.
void time_launches(std::vector<pimfast::CallLine>& calls, Stream stream) {
  const uint64_t start_ns = pimfast::now_ns();
  finish(stream);
  const uint64_t whole_ns = pimfast::now_ns() - start_ns;
  for (const auto& call : calls) {
    const bool is_alike = call.kernel == calls[0].kernel && call.arguments == calls[0].arguments;
    if (!is_call(call, "cudaLaunchKernel") || !is_alike) return;
  }
  for (auto& call : calls) call.latency_ns = whole_ns / calls.size();
}

void replay(Graph graph, Stream stream) {
  std::unique_lock lock(graphs().mutex);
  std::vector<pimfast::CallLine> calls = calls_of(graph, std::to_string(queue(stream)));
  lock.unlock();
  if (pimfast::is_awaiting()) time_launches(calls, stream);
  for (auto& call : calls) {
    const bool is_own = *call.find("queue") == std::to_string(queue(stream));
    if (std::string* flag = call.find("b_independent"); is_own && flag) {
      *flag = independent(stream).value_or(false) ? "1" : "0";
    } else if (is_own) {
      call.log("b_independent", independent(stream));
    }
    if (is_call(call, "cudaEventRecord")) pimfast::count_records(std::stoi(*call.find("queue")), 1);
    if (is_call(call, "cudaLaunchKernel")) note_launch();
    if (capture(call)) continue;
    call.log("b_replayed", true);
    pimfast::TracedCall::present()->replay(call);
  }
}

}  // namespace
