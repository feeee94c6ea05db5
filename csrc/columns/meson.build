py.extension_module(
  '_native',
  'bindings.cpp',
  'words.cpp',
  dependencies: pybind11,
  include_directories: csrc,
  install: true,
  subdir: 'pimfast/_columns',
)
