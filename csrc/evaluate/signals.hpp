// For bindings only: lets Ctrl-C end work that runs without the GIL.
#pragma once

#include <pybind11/pybind11.h>

namespace pimfast::evaluate {

inline void raise_pending_signal() {
  const pybind11::gil_scoped_acquire locked;
  if (PyErr_CheckSignals() != 0) throw pybind11::error_already_set();
}

}  // namespace pimfast::evaluate
