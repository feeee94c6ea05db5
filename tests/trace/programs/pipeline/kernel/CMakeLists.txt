cmake_minimum_required(VERSION 3.16)
project(sum C)

add_executable(sum sum.c)
target_link_options(sum PRIVATE -DNR_TASKLETS=3)
target_compile_definitions(sum PRIVATE NR_TASKLETS=3)
