py.extension_module(
  '_native',
  'bindings.cpp',
  'least.cpp',
  'plan.cpp',
  'reductions.cpp',
  'search.cpp',
  cpp_args: arithmetic_args,
  dependencies: [pybind11, threads],
  link_with: evaluate,
  include_directories: csrc,
  install: true,
  subdir: 'pimfast/_sweep',
)
