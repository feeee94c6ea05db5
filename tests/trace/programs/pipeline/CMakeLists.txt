cmake_minimum_required(VERSION 3.16)
project(pipeline CXX)

include($ENV{UPMEM_HOME}/share/upmem/cmake/include/host/DpuHost.cmake)
include(ExternalProject)

ExternalProject_Add(
  kernel
  SOURCE_DIR ${CMAKE_SOURCE_DIR}/kernel
  BINARY_DIR ${CMAKE_BINARY_DIR}/kernel
  CMAKE_ARGS -DCMAKE_TOOLCHAIN_FILE=$ENV{UPMEM_HOME}/share/upmem/cmake/dpu.cmake
  INSTALL_COMMAND "")

add_executable(pipeline pipeline.cpp)
target_compile_options(pipeline PRIVATE -Wall -Wextra -Werror)
target_include_directories(pipeline PRIVATE ${DPU_HOST_INCLUDE_DIRECTORIES})
target_link_directories(pipeline PRIVATE ${DPU_HOST_LINK_DIRECTORIES})
target_link_libraries(pipeline ${DPU_HOST_LIBRARIES})
