py.extension_module(
  '_native',
  ['bindings.cpp', 'fields.cpp', 'lines.cpp', 'log_parser.cpp', 'regions.cpp', 'tables.cpp'],
  dependencies: pybind11,
  include_directories: csrc,
  install: true,
  subdir: 'pimfast/_parse',
)
