#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <utility>

#include "fit/partition.hpp"

namespace py = pybind11;

namespace {

using Values = py::array_t<double, py::array::c_style | py::array::forcecast>;

std::vector<std::pair<int, double>> partition(const Values& columns, const Values& values,
                                              const Values& weights, int depth) {
  if (columns.ndim() != 2 || columns.shape(1) != values.size() || weights.size() != values.size()) {
    throw py::value_error("each column, and the weights, must be as long as the values");
  }
  const auto span_of = [](const Values& array) {
    return std::span(array.data(), static_cast<std::size_t>(array.size()));
  };
  const pimfast::fit::Samples samples{span_of(columns), span_of(values), span_of(weights)};
  const py::gil_scoped_release unlocked;
  std::vector<std::pair<int, double>> nodes;
  for (const auto& cut : pimfast::fit::partition(samples, depth)) {
    nodes.emplace_back(cut.column, cut.threshold);
  }
  return nodes;
}

}  // namespace

PYBIND11_MODULE(_native, module) { module.def("partition", &partition); }
