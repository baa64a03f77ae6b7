# A CMake project whose tests are gated by faultcuda, with or without a GPU:
#
#     cmake -S . -B build && cmake --build build && ctest --test-dir build --output-on-failure
cmake_minimum_required(VERSION 3.24)
set(CMAKE_CUDA_ARCHITECTURES 75 CACHE STRING "The simulator runs the PTX, so keep some")
set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Debug information gives findings their lines")
project(histogram LANGUAGES CXX CUDA)

# The simulator cannot stand in for a runtime that is linked statically, which is CMake's default.
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)

add_library(histogram SHARED histogram.cu)
option(LEAKY "Put a bug on an error path, to see the gate fail" OFF)
target_compile_definitions(histogram PRIVATE $<$<BOOL:${LEAKY}>:LEAKY>)

add_executable(test_histogram test_histogram.cpp)
target_link_libraries(test_histogram PRIVATE histogram)

enable_testing()
find_program(FAULTCUDA faultcuda REQUIRED)
add_test(NAME histogram COMMAND ${FAULTCUDA} run -- $<TARGET_FILE:test_histogram>)
add_test(NAME histogram_under_faults COMMAND ${FAULTCUDA} sweep --fail-under=100 -- $<TARGET_FILE:test_histogram>)
