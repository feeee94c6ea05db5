# The recorder is built here, against the simulator's headers, whose types match the SDK's.
# The bridge is woven on first use, by build.sh.
if host_machine.system() != 'linux'
  subdir_done()
endif

aspects_dir = py.get_install_dir() / 'pimfast/_trace/aspects'
install_subdir('.', install_dir: aspects_dir, strip_directory: true, exclude_files: 'meson.build')

# What the tracer of any SDK needs.
core = static_library(
  'core',
  'recorder/host_clock.cpp',
  'recorder/log.cpp',
  'recorder/nvml.cpp',
  'recorder/process.cpp',
  'recorder/regions.cpp',
  'recorder/sensors.cpp',
  'recorder/sites.cpp',
  pic: true,
)

shared_library(
  'pimfast-core',
  'described/call.cpp',
  'described/ending.cpp',
  'described/python_frames.cpp',
  'described/queues.cpp',
  link_whole: core,
  dependencies: [threads, dependency('dl')],
  install: true,
  install_dir: py.get_install_dir() / 'pimfast/_trace/core',
)

recorder = static_library(
  'recorder',
  'recorder/calls.cpp',
  'recorder/images.cpp',
  'recorder/participants.cpp',
  'recorder/scatter_gather.cpp',
  'recorder/sdk.cpp',
  include_directories: simulator_headers,
  pic: true,
)

preload = ['preload.cpp', 'preload_low_level.cpp']
foreach name, sources : {'pimfast-recorder': [], 'pimfast-preload': preload}
  shared_library(
    name,
    sources,
    link_whole: [core, recorder],
    include_directories: simulator_headers,
    dependencies: [threads, dependency('dl')],
    install: true,
    install_dir: simulator_dir / 'libexec',
  )
endforeach
