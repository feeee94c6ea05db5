py.extension_module(
  '_native',
  'bindings.cpp',
  'core.cpp',
  'dpu.cpp',
  'memory.cpp',
  'replay.cpp',
  'timeline.cpp',
  dependencies: pybind11,
  include_directories: [csrc, include_directories('../../pimfast/_kernel/probes')],
  # As one unit, so that the scheduler's small functions are inlined across files.
  override_options: ['unity=on', 'unity_size=8'],
  install: true,
  subdir: 'pimfast/_kernel',
)
