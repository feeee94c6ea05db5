# The toolchain file for kernels. Projects also include it after project().
get_filename_component(PIMFAST_PREFIX "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_SYSTEM_PROCESSOR dpu)
set(CMAKE_C_COMPILER "${PIMFAST_PREFIX}/bin/dpu-upmem-dpurte-clang")
set(CMAKE_ASM_COMPILER "${CMAKE_C_COMPILER}")

# Link-time optimisation is ignored, so the plain archiver serves where CMake wants LLVM's.
find_program(CMAKE_C_COMPILER_AR ar)
find_program(CMAKE_C_COMPILER_RANLIB ranlib)
