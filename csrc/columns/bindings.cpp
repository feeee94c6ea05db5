#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include "columns/words.hpp"

namespace py = pybind11;

namespace {

py::array_t<std::int32_t> encode(const py::array& words, const py::array& known) {
  const auto bytes = [](const py::array& array) {
    return std::span(static_cast<const char*>(array.data()), array.nbytes());
  };
  if (words.itemsize() == 0 || words.itemsize() != known.itemsize() ||
      !(words.flags() & known.flags() & py::array::c_style)) {
    throw std::invalid_argument("expected contiguous words of one width");
  }
  py::array_t<std::int32_t> codes(words.size());
  pimfast::columns::encode_words(bytes(words), bytes(known), words.itemsize(),
                                 codes.mutable_data());
  return codes;
}

}  // namespace

PYBIND11_MODULE(_native, module) { module.def("encode_words", encode); }
