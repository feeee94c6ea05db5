#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <array>
#include <utility>

#include "evaluate/dispatch.hpp"
#include "evaluate/signals.hpp"
#include "place/routes.hpp"

namespace py = pybind11;
using namespace pimfast;
using namespace pimfast::place;

namespace {

using Values = py::array_t<double, py::array::c_style>;

py::list run(const evaluate::Schedule& schedule,
             const std::vector<std::pair<Input::By, Values>>& inputs,
             std::array<std::size_t, 3> lengths, std::size_t first_state,
             const std::vector<Moves>& allowed, std::array<double, 2> weights,
             std::size_t n_threads) {
  Sequence sequence{schedule, {}, lengths[0], lengths[1], lengths[2], first_state};
  for (const auto& [by, values] : inputs) {
    sequence.inputs.push_back({by, {values.data(), static_cast<std::size_t>(values.size())}});
  }
  const RouteOptions options{*evaluate::supported_kernels().front(), weights[0], weights[1],
                             n_threads, evaluate::raise_pending_signal};
  std::vector<std::optional<Route>> routes;
  {
    const py::gil_scoped_release unlocked;
    routes = cheapest_routes(sequence, allowed, options);
  }
  const auto as_array = [](const std::vector<std::uint32_t>& numbers) {
    return py::array_t<std::uint32_t>(std::ssize(numbers), numbers.data());
  };
  py::list found;
  for (const auto& route : routes) {
    if (!route) {
      found.append(py::none());
      continue;
    }
    found.append(
        py::make_tuple(route->configuration, as_array(route->states), as_array(route->moves)));
  }
  return found;
}

}  // namespace

PYBIND11_MODULE(_native, module) {
  py::module_::import("pimfast._evaluate._native");  // It registers the type of a schedule.
  py::enum_<Input::By>(module, "By")
      .value("step", Input::By::step)
      .value("state", Input::By::state)
      .value("configuration", Input::By::configuration);
  module.def("cheapest_routes", run);
}
