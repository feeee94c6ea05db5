py.extension_module(
  '_native',
  'bindings.cpp', 'conditions.cpp', 'constants.cpp', 'numbers.cpp', 'outer.cpp', 'terms.cpp',
  dependencies: pybind11,
  include_directories: csrc,
  install: true,
  subdir: 'pimfast/_learn',
)
