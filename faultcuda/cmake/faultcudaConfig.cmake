# find_package(faultcuda), after `cmake -Dfaultcuda_DIR="$(faultcuda --cmake-dir)"`, gives:
#
#   faultcuda::faultcuda          the target of <faultcuda.hpp>
#   faultcuda_EXECUTABLE          the `faultcuda` command
#   faultcuda_discover_sweeps()   adds a CTest test for each test of a program, which sweeps it

if(CMAKE_VERSION VERSION_LESS 3.18)
  set(faultcuda_FOUND FALSE)
  set(faultcuda_NOT_FOUND_MESSAGE "faultcuda needs CMake 3.18 or later, and this is ${CMAKE_VERSION}.")
  return()
endif()
cmake_policy(VERSION 3.18...3.31)

# This file is in PREFIX/lib/pythonX.Y/site-packages/faultcuda/cmake, unless the install is editable.
get_filename_component(_faultcuda_package "${CMAKE_CURRENT_LIST_DIR}" DIRECTORY)
get_filename_component(_faultcuda_scripts "${_faultcuda_package}/../../../../bin" ABSOLUTE)
find_program(faultcuda_EXECUTABLE faultcuda PATHS "${_faultcuda_scripts}" NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
find_program(faultcuda_EXECUTABLE faultcuda NO_CMAKE_FIND_ROOT_PATH)
if(NOT EXISTS "${faultcuda_EXECUTABLE}")
  set(faultcuda_FOUND FALSE)
  set(faultcuda_NOT_FOUND_MESSAGE "The command `faultcuda` was not found. Give it with -Dfaultcuda_EXECUTABLE=PATH.")
  return()
endif()

if(NOT TARGET faultcuda::faultcuda)
  add_library(faultcuda::faultcuda INTERFACE IMPORTED)
  set_target_properties(faultcuda::faultcuda PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${_faultcuda_package}/include"
    INTERFACE_COMPILE_FEATURES cxx_std_17
    INTERFACE_LINK_LIBRARIES "${CMAKE_DL_LIBS}")
endif()
unset(_faultcuda_package)
unset(_faultcuda_scripts)

include("${CMAKE_CURRENT_LIST_DIR}/DiscoverSweeps.cmake")
