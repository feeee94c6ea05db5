#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <cxxabi.h>

#include <cstdlib>
#include <memory>
#include <string>

#include "kernel/dpu.hpp"
#include "kernel/replay.hpp"

namespace py = pybind11;
using namespace pimfast::kernel;
using std::uint32_t;
using std::vector;

namespace {

LogReader reader(int descriptor, const py::function& advance) {
  return {descriptor, [&advance](std::size_t bytes) {
            py::gil_scoped_acquire held;
            advance(bytes);
          }};
}

std::string demangle(const std::string& symbol) {
  if (!symbol.starts_with("_Z")) return symbol;
  const std::unique_ptr<char, void (*)(void*)> name(
      abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), std::free);
  return name ? name.get() : symbol;
}

void bind_program(py::module_& module) {
  py::enum_<Action>(module, "Action")
      .value("COMPUTE", Action::kCompute)
      .value("LOAD", Action::kLoad)
      .value("STORE", Action::kStore)
      .value("COPY", Action::kCopy)
      .value("FILL", Action::kFill)
      .value("CALL", Action::kCall)
      .value("LIBRARY_CALL", Action::kLibraryCall)
      .value("RETURN", Action::kReturn)
      .value("REFUSE", Action::kRefuse);
  py::class_<Step>(module, "Step")
      .def(py::init<Action, uint32_t, uint32_t, uint32_t, vector<uint32_t>>());
  py::class_<Block>(module, "Block")
      .def(py::init<uint32_t, uint32_t, decltype(Block::phis), vector<Step>>());
}

void bind_core(py::module_& module) {
  py::class_<NodeType>(module, "NodeType").def(py::init<uint32_t, decltype(NodeType::demands)>());
  py::class_<CacheLevel>(module, "CacheLevel").def(py::init<std::uint64_t, uint32_t>());
  py::class_<CoreDescription>(module, "CoreDescription")
      .def(py::init<vector<NodeType>, vector<uint32_t>, vector<uint32_t>, vector<CacheLevel>,
                    uint32_t, uint32_t, uint32_t, uint32_t, uint32_t, uint32_t, bool>(),
           py::arg("types"), py::arg("unit_ports"), py::arg("buffer_entries"), py::arg("caches"),
           py::arg("load_type"), py::arg("store_type"), py::arg("width"), py::arg("line_bytes"),
           py::arg("copy_bytes"), py::arg("prefetch_lines"), py::arg("ordered_memory"));
  py::class_<Coverage>(module, "Coverage")
      .def_readonly("issued", &Coverage::issued)
      .def_readonly("full", &Coverage::full)
      .def_readonly("issued_and_full", &Coverage::issued_and_full)
      .def_readonly("both_active", &Coverage::both_active)
      .def_readonly("exact", &Coverage::exact);
  py::class_<CoreSchedule>(module, "CoreSchedule")
      .def_readonly("cycles", &CoreSchedule::cycles)
      .def_readonly("nodes", &CoreSchedule::nodes)
      .def_readonly("waited", &CoreSchedule::waited)
      .def_readonly("loads", &CoreSchedule::loads)
      .def_readonly("stores", &CoreSchedule::stores)
      .def_readonly("first_level_bytes", &CoreSchedule::first_level_bytes)
      .def_readonly("coverage", &CoreSchedule::coverage);
  py::class_<Replayed>(module, "Replayed")
      .def_readonly("schedule", &Replayed::schedule)
      .def_readonly("calls", &Replayed::calls)
      .def_readonly("block_runs", &Replayed::block_runs)
      .def_readonly("refused", &Replayed::refused)
      .def_readonly("complete", &Replayed::complete);
  module.def("replay", [](const vector<Block>& blocks, const CoreDescription& core, int descriptor,
                          const py::function& advance) {
    LogReader log = reader(descriptor, advance);
    py::gil_scoped_release released;
    return replay(blocks, core, log);
  });
}

void bind_dpu(py::module_& module) {
  py::class_<DpuDescription>(module, "DpuDescription")
      .def(py::init<double, double, double, double>());
  py::class_<DpuRun>(module, "DpuRun")
      .def_readonly("cycles", &DpuRun::cycles)
      .def_readonly("dma_cycles", &DpuRun::dma_cycles)
      .def_readonly("slowest_tasklet_cycles", &DpuRun::slowest_tasklet_cycles)
      .def_readonly("critical_cycles", &DpuRun::critical_cycles)
      .def_readonly("mutex_cycles", &DpuRun::mutex_cycles)
      .def_readonly("spin_slots", &DpuRun::spin_slots)
      .def_readonly("transfers_by_bytes", &DpuRun::transfers_by_bytes)
      .def_readonly("tasklets", &DpuRun::tasklets)
      .def_readonly("tallies", &DpuRun::tallies);
  py::class_<Launch>(module, "Launch")
      .def_readonly("bound_cycles", &Launch::bound_cycles)
      .def_readonly("scheduled_bound_cycles", &Launch::scheduled_bound_cycles)
      .def_readonly("slowest", &Launch::slowest);
  py::class_<Launches>(module, "Launches")
      .def_readonly("by_serial", &Launches::by_serial)

      .def_readonly("complete", &Launches::complete);
  module.def("schedule_launches",
             [](const DpuDescription& dpu, int descriptor, const py::function& advance) {
               LogReader log = reader(descriptor, advance);
               py::gil_scoped_release released;
               return schedule_launches(dpu, log);
             });
}

}  // namespace

PYBIND11_MODULE(_native, module) {
  bind_program(module);
  bind_core(module);
  bind_dpu(module);
  module.def("demangle", demangle);
}
