project(
  'pimfast',
  'c', 'cpp', 'cython',
  version: '2.0.0',
  license: 'MIT',
  meson_version: '>=1.3',
  default_options: ['buildtype=release', 'c_std=gnu11', 'cpp_std=c++20', 'warning_level=2'],
)

cpp = meson.get_compiler('cpp')
if not cpp.has_header_symbol('algorithm', 'std::ranges::sort')
  error('the C++ library lacks C++20\'s ranges; use libstdc++ 12, libc++ 16 or later, or a wheel')
endif

py = import('python').find_installation(pure: false)
pybind11 = dependency('pybind11', include_type: 'system')
threads = dependency('threads')
# The timeline's rules are part of the package, which copies them into the C that it writes.
csrc = include_directories('csrc', 'pimfast/_evaluate')

install_subdir(
  'pimfast',
  install_dir: py.get_install_dir(),
  exclude_directories: ['__pycache__'],
)

subdir('csrc/columns')
subdir('csrc/parse')
subdir('csrc/evaluate')
subdir('csrc/fit')
subdir('csrc/learn')
subdir('csrc/sweep')
subdir('csrc/place')
subdir('csrc/kernel')
subdir('csrc/simulator')
subdir('aspects')
