# Without contraction, every instruction set rounds alike, and so does native code.
arithmetic_args = ['-ffp-contract=off', '-fno-math-errno', '-fno-trapping-math', '-fopenmp-simd']
# Clang warns of a loop that it could not vectorise as asked, though the result is the same.
arithmetic_args += cpp.get_supported_arguments('-Wno-pass-failed')

kernel_libraries = []
dispatch_args = []
if host_machine.cpu_family() == 'x86_64'
  dispatch_args += '-DPIMFAST_X86_KERNELS'
  avx512_args = ['-mavx512f', '-mavx512dq', '-mavx512vl', '-mavx512bw', '-mprefer-vector-width=512']
  foreach name, args : {'Avx2': ['-mavx2'], 'Avx512': avx512_args}
    kernel_libraries += static_library(
      'kernels' + name,
      'kernels.cpp',
      cpp_args: arithmetic_args + args + [
        '-funroll-loops',
        '-DPIMFAST_KERNELS=k@0@Kernels'.format(name),
        '-DPIMFAST_KERNELS_NAME="@0@"'.format(name.to_lower()),
      ],
      include_directories: csrc,
      gnu_symbol_visibility: 'hidden',
    )
  endforeach
endif

evaluate = static_library(
  'evaluate',
  'arrow.cpp',
  'batch.cpp',
  'dispatch.cpp',
  'fusion.cpp',
  'interpreter.cpp',
  'interpreter_blocks.cpp',
  'kernels.cpp',
  'native.cpp',
  'program.cpp',
  'promotion.cpp',
  'reading.cpp',
  'schedule.cpp',
  'timeline.cpp',
  'vocabulary.cpp',
  'workers.cpp',
  cpp_args: arithmetic_args + dispatch_args,
  dependencies: threads,
  link_with: kernel_libraries,
  include_directories: csrc,
  gnu_symbol_visibility: 'hidden',
)

py.extension_module(
  '_native',
  'bindings.cpp',
  dependencies: [pybind11, threads],
  link_with: evaluate,
  include_directories: csrc,
  install: true,
  subdir: 'pimfast/_evaluate',
)

py.extension_module(
  'fastpath',
  '../../pimfast/fastpath.pyx',
  # Cython's type objects leave out the fields that the newest Python adds.
  c_args: '-Wno-missing-field-initializers',
  install: true,
  subdir: 'pimfast',
)
