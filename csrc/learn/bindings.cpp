#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <tuple>
#include <utility>
#include <vector>

#include "learn/constants.hpp"
#include "learn/search.hpp"

namespace py = pybind11;
using namespace pimfast::learn;

namespace {

py::tuple as_tuple(const Node& node) {
  py::list operands;
  for (const Node& operand : node.operands) operands.append(as_tuple(operand));
  return py::make_tuple(node.operation, node.value, operands);
}

template <Outcome (*find)(const Problem&)>
py::tuple search(const std::vector<std::tuple<std::vector<double>, int, bool>>& atoms,
                 std::vector<double> constants, std::vector<double> target, int max_cost,
                 std::size_t max_kept, std::size_t max_tried) {
  Problem problem{{}, std::move(constants), std::move(target), max_cost, max_kept, max_tried};
  for (const auto& [values, cost, is_index] : atoms)
    problem.atoms.push_back({values, cost, is_index});
  const Outcome outcome = [&] {
    const py::gil_scoped_release released;
    return find(problem);
  }();
  py::list solutions;
  for (const auto& [formula, cost] : outcome.solutions) {
    solutions.append(py::make_tuple(as_tuple(formula), cost));
  }
  return py::make_tuple(solutions, outcome.work);
}

}  // namespace

PYBIND11_MODULE(_native, module) {
  for (const auto& [name, find] : {std::pair{"find_number", &search<find_number>},
                                   std::pair{"find_condition", &search<find_condition>},
                                   std::pair{"find_factor", &search<find_factor>}}) {
    module.def(name, find, py::arg("atoms"), py::arg("constants"), py::arg("target"), py::kw_only(),
               py::arg("max_cost"), py::arg("max_kept"), py::arg("max_tried"));
  }
  module.def("constant_cost", &constant_cost, py::arg("value"));
}
