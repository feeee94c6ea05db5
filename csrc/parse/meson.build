py.extension_module(
  '_native',
  ['bindings.cpp', 'block.cpp', 'fields.cpp', 'lines.cpp', 'log_parser.cpp', 'regions.cpp', 'tables.cpp'],
  dependencies: pybind11,
  include_directories: csrc,
  # One translation unit, so that the steps of reading a line are inlined into each other.
  override_options: ['unity=on', 'unity_size=16'],
  install: true,
  subdir: 'pimfast/_parse',
)
