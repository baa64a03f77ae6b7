# faultcuda_discover_sweeps(TARGET
#   [OPTIONS flag...]            for `faultcuda sweep`. {test} stands for the test's name, as in --report={test}.xml
#   [EXTRA_ARGS argument...]     for the program, such as a filter
#   [TEST_PREFIX prefix]         of the tests' names. The default is sweep.TARGET.
#   [WORKING_DIRECTORY folder]   The default is the current binary folder.
#   [PROPERTIES name value...])  of each test. All have the label `faultcuda` too.
function(faultcuda_discover_sweeps target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "TEST_PREFIX;WORKING_DIRECTORY" "OPTIONS;EXTRA_ARGS;PROPERTIES")
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "faultcuda_discover_sweeps does not know '${arg_UNPARSED_ARGUMENTS}'. "
      "Its keywords are OPTIONS, EXTRA_ARGS, TEST_PREFIX, WORKING_DIRECTORY and PROPERTIES.")
  endif()
  set(type "")
  if(TARGET "${target}")
    get_target_property(type "${target}" TYPE)
  endif()
  if(NOT type STREQUAL "EXECUTABLE")
    message(FATAL_ERROR "faultcuda_discover_sweeps: '${target}' is no executable target. Call add_executable first.")
  endif()
  list(LENGTH arg_PROPERTIES count)
  if(count MATCHES "[13579]$")
    message(FATAL_ERROR "faultcuda_discover_sweeps: PROPERTIES takes names and values in pairs. Quote a list of values.")
  endif()
  if(NOT DEFINED arg_TEST_PREFIX)
    set(arg_TEST_PREFIX "sweep.${target}.")
  endif()
  set(folder "${arg_WORKING_DIRECTORY}")
  if(NOT folder MATCHES "^(/|\\$<)")
    get_filename_component(folder "${CMAKE_CURRENT_BINARY_DIR}/${folder}" ABSOLUTE)
  endif()

  # What the template needs.
  set(program "$<TARGET_FILE:${target}>")
  _faultcuda_quote(options "" arg_OPTIONS)
  _faultcuda_quote(option_flags "--option=" arg_OPTIONS)
  _faultcuda_quote(properties "" arg_PROPERTIES)
  _faultcuda_quote(property_flags "--property=" arg_PROPERTIES)
  _faultcuda_quote(arguments "" arg_EXTRA_ARGS)
  get_property(scripts DIRECTORY PROPERTY TEST_INCLUDE_FILES)
  list(LENGTH scripts number)
  set(stem "${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/faultcuda_sweeps_${number}")

  file(READ "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/ListSweeps.cmake" template)
  string(CONFIGURE "${template}" script @ONLY)
  get_property(has_several_configurations GLOBAL PROPERTY GENERATOR_IS_MULTI_CONFIG)
  if(has_several_configurations)
    file(GENERATE OUTPUT "${stem}-$<UPPER_CASE:$<CONFIG>>.cmake" CONTENT "${script}")
    file(WRITE "${stem}.cmake"
      "string(TOUPPER \"\${CTEST_CONFIGURATION_TYPE}\" configuration)\n"
      "include(\"${stem}-\${configuration}.cmake\" OPTIONAL RESULT_VARIABLE included)\n"
      "if(NOT included)\n"
      "  add_test([==[${arg_TEST_PREFIX}NOT_LISTED]==] NOT_AVAILABLE)\n"
      "  set_tests_properties([==[${arg_TEST_PREFIX}NOT_LISTED]==] PROPERTIES LABELS faultcuda)\n"
      "endif()\n")
  else()
    file(GENERATE OUTPUT "${stem}.cmake" CONTENT "${script}")
  endif()
  set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES "${stem}.cmake")
endfunction()

# Sets `result` to the items of the named list as arguments in CMake's syntax, each after `flag`.
function(_faultcuda_quote result flag list)
  set(quoted "")
  foreach(item IN LISTS ${list})
    string(APPEND quoted " [==[${flag}${item}]==]")
  endforeach()
  set(${result} "${quoted}" PARENT_SCOPE)
endfunction()
