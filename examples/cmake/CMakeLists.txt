# A GoogleTest project whose tests are gated by faultcuda, with or without a GPU:
#
#     cmake -S . -B build -Dfaultcuda_DIR="$(faultcuda --cmake-dir)" && cmake --build build
#     ctest --test-dir build -j4 --output-on-failure
cmake_minimum_required(VERSION 3.24)
set(CMAKE_CUDA_ARCHITECTURES 75 CACHE STRING "The simulator runs the PTX, so keep some")
set(CMAKE_BUILD_TYPE Debug CACHE STRING "Debug information gives findings their lines")
project(histogram LANGUAGES CXX CUDA)

add_library(histogram histogram.cu)
option(LEAKY "Put a bug on an error path, to see the gate fail" OFF)
target_compile_definitions(histogram PRIVATE $<$<BOOL:${LEAKY}>:LEAKY>)

enable_testing()
find_package(GTest REQUIRED)
find_package(faultcuda REQUIRED)

add_executable(test_histogram test_histogram.cpp)
target_link_libraries(test_histogram PRIVATE histogram GTest::gtest_main faultcuda::faultcuda)

# `ctest -L faultcuda` fails each CUDA call of each test in turn.
faultcuda_discover_sweeps(test_histogram OPTIONS --fail-under=100)

# `ctest -L gpu` runs each test once. The launcher gives it <faultcuda.hpp>, and a simulator if there is no GPU.
if(CMAKE_VERSION VERSION_LESS 3.29)
  set_property(TARGET test_histogram PROPERTY CROSSCOMPILING_EMULATOR ${faultcuda_EXECUTABLE} run --)
else()
  set_property(TARGET test_histogram PROPERTY TEST_LAUNCHER ${faultcuda_EXECUTABLE} run --)
endif()
include(GoogleTest)
gtest_discover_tests(test_histogram DISCOVERY_TIMEOUT 60 PROPERTIES LABELS gpu)
