py.extension_module(
  '_native',
  'bindings.cpp',
  'routes.cpp',
  cpp_args: arithmetic_args,
  dependencies: [pybind11, threads],
  link_with: evaluate,
  include_directories: csrc,
  install: true,
  subdir: 'pimfast/_place',
)
