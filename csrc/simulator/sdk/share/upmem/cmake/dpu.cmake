# The toolchain file for kernels. Projects also include it after project().
get_filename_component(PIMFAST_PREFIX "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_SYSTEM_PROCESSOR dpu)
set(CMAKE_C_COMPILER "${PIMFAST_PREFIX}/bin/dpu-upmem-dpurte-clang")
set(CMAKE_ASM_COMPILER "${CMAKE_C_COMPILER}")
