py.extension_module(
  '_native',
  'bindings.cpp',
  'partition.cpp',
  cpp_args: arithmetic_args,
  dependencies: [pybind11],
  include_directories: csrc,
  install: true,
  subdir: 'pimfast/_fit',
)
