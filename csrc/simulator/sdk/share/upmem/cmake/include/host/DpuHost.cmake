# Where a host program finds the headers and the library.
get_filename_component(PIMFAST_PREFIX "${CMAKE_CURRENT_LIST_DIR}/../../../../.." ABSOLUTE)

set(DPU_HOST_INCLUDE_DIRECTORIES "${PIMFAST_PREFIX}/include/dpu")
set(DPU_HOST_LINK_DIRECTORIES "${PIMFAST_PREFIX}/lib")
set(DPU_HOST_LIBRARIES dpu)
