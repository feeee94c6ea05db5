py.extension_module(
  '_native',
  'bindings.cpp', 'conditions.cpp', 'constants.cpp', 'factors.cpp', 'numbers.cpp', 'outer.cpp',
  'terms.cpp',
  # Lets loops with selections vectorise; no code here reads the floating-point flags.
  cpp_args: cpp.get_supported_arguments('-fno-trapping-math'),
  dependencies: pybind11,
  include_directories: csrc,
  install: true,
  subdir: 'pimfast/_learn',
)
