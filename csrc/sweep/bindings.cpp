#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <string>
#include <tuple>

#include "evaluate/dispatch.hpp"
#include "evaluate/signals.hpp"
#include "sweep/pruning.hpp"
#include "sweep/search.hpp"

namespace py = pybind11;
using namespace pimfast;
using namespace pimfast::sweep;

namespace {

// The plan's arrays are read in place. They belong to the caller's plan, which outlives the call.
template <typename Element>
std::span<const Element> as_span(const py::object& object) {
  if (!py::isinstance<py::array_t<Element, py::array::c_style>>(object)) {
    throw std::invalid_argument("a plan's array is not contiguous, or has the wrong type");
  }
  const auto array = object.cast<py::array>();
  return {static_cast<const Element*>(array.data()), static_cast<std::size_t>(array.size())};
}

template <typename Field>
Field field(py::handle object, const char* name) {
  return object.attr(name).cast<Field>();
}

Stage as_stage(py::handle stage, const evaluate::Schedule* schedule) {
  using Sizes = std::vector<std::size_t>;
  std::vector<Table> tables;
  for (const py::handle table : stage.attr("tables")) {
    tables.push_back({field<Slot>(table, "slot"), as_span<double>(table.attr("values")),
                      field<Sizes>(table, "strides")});
  }
  return {field<std::size_t>(stage, "length"),
          field<Sizes>(stage, "counters"),
          std::move(tables),
          schedule,
          field<Sizes>(stage, "inputs"),
          field<Sizes>(stage, "outputs")};
}

Numbering as_numbering(py::handle numbering) {
  return {field<std::vector<std::int64_t>>(numbering, "strides"),
          as_span<std::int64_t>(numbering.attr("lane_offsets"))};
}

Plan as_plan(py::handle source, const std::vector<const evaluate::Schedule*>& schedules) {
  Plan plan{{},
            field<std::size_t>(source, "lane_loop"),
            field<std::size_t>(source, "n_slots"),
            as_numbering(source.attr("points")),
            as_numbering(source.attr("cells")),
            {}};
  for (const py::handle stage : source.attr("stages")) {
    plan.stages.push_back(as_stage(stage, schedules.at(plan.stages.size())));
  }
  for (const py::handle variant : source.attr("variants")) {
    plan.variants.push_back({field<Slot>(variant, "first"), field<Slot>(variant, "second"),
                             field<std::int64_t>(variant, "point_offset"),
                             field<std::int64_t>(variant, "cell_offset")});
  }
  return plan;
}

auto reduction_named(const std::string& name) {
  if (name == "best_per_cell") return best_per_cell;
  if (name == "top") return top;
  if (name == "pareto_front") return pareto_front;
  throw std::invalid_argument("unknown reduction " + name);
}

void poll(const py::object& report, double share) {
  evaluate::raise_pending_signal();
  const py::gil_scoped_acquire locked;
  if (!report.is_none()) report(share);
}

py::array_t<Candidate> run(const py::object& source,
                           const std::vector<const evaluate::Schedule*>& schedules,
                           const std::string& reduction, std::size_t size, std::size_t n_threads,
                           std::size_t chunk, std::size_t n_chunks, const py::object& report,
                           std::size_t instruction_set) {
  const Plan plan = as_plan(source, schedules);
  const auto make_reduction = reduction_named(reduction);
  const SearchOptions options{*evaluate::supported_kernels().at(instruction_set), n_threads, chunk,
                              n_chunks, [&](double share) { poll(report, share); }};
  std::vector<Candidate> kept;
  {
    const py::gil_scoped_release unlocked;
    kept = search(plan, [&] { return make_reduction(size); }, options);
  }
  return py::array_t<Candidate>(std::ssize(kept), kept.data());
}

using AxisRow = std::tuple<std::int64_t, py::array_t<double, py::array::c_style>, std::int64_t,
                           std::int64_t, int, std::int64_t>;

py::tuple run_pruning(const evaluate::Schedule& schedule, const std::vector<AxisRow>& rows,
                      const std::string& reduction, std::size_t size, std::int64_t leaf_points,
                      double bound_cost, double walk_cost, const py::object& report) {
  std::vector<GridAxis> axes;
  for (const auto& [length, values, start, step, input, cell_stride] : rows) {
    axes.push_back({length, as_span<double>(values), start, step, input, cell_stride});
  }
  const auto make_reduction = reduction_named(reduction);
  const PruningOptions options{*evaluate::supported_kernels().front(), leaf_points, bound_cost,
                               walk_cost, [&] { poll(report, 0); }};
  Pruned found;
  {
    const py::gil_scoped_release unlocked;
    found = prune(schedule, axes, *make_reduction(size), options);
  }
  return py::make_tuple(py::array_t<Candidate>(std::ssize(found.kept), found.kept.data()),
                        found.remaining, found.n_boxes, found.n_points);
}

}  // namespace

PYBIND11_MODULE(_native, module) {
  py::module_::import("pimfast._evaluate._native");  // It registers the type of a schedule.
  PYBIND11_NUMPY_DTYPE(Candidate, first, second, point);
  py::register_exception<FrontTooLarge>(module, "FrontTooLarge");
  module.attr("BLOCK_LANES") = evaluate::kBlockLanes;
  module.def("prune", run_pruning);
  module.def("search", run, py::arg("plan"), py::arg("schedules"), py::arg("reduction"),
             py::arg("size"), py::arg("n_threads"), py::arg("chunk"), py::arg("n_chunks"),
             py::arg("report"), py::arg("instruction_set") = 0);
}
