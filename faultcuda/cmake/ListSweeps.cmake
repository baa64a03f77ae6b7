# CTest runs this as it starts. faultcuda_discover_sweeps fills it in.
set(faultcuda_sweeps "${CMAKE_CURRENT_LIST_FILE}.tests")

if([==[@program@]==] IS_NEWER_THAN "${faultcuda_sweeps}"
    OR "${CMAKE_CURRENT_LIST_FILE}" IS_NEWER_THAN "${faultcuda_sweeps}"
    OR [==[@faultcuda_EXECUTABLE@]==] IS_NEWER_THAN "${faultcuda_sweeps}")
  file(REMOVE "${faultcuda_sweeps}")
  execute_process(
    COMMAND [==[@faultcuda_EXECUTABLE@]==] ctest-list "--output=${faultcuda_sweeps}" [==[--prefix=@arg_TEST_PREFIX@]==]
      @option_flags@ @property_flags@ -- [==[@program@]==] @arguments@
    WORKING_DIRECTORY [==[@folder@]==]
    OUTPUT_QUIET ERROR_QUIET)
endif()

if(EXISTS "${faultcuda_sweeps}")
  include("${faultcuda_sweeps}")
else()
  # This test fails, and shows the cause. The project's other tests can still be run.
  add_test([==[@arg_TEST_PREFIX@NOT_LISTED]==]
    [==[@faultcuda_EXECUTABLE@]==] sweep @options@ -- [==[@program@]==] @arguments@)
  set_tests_properties([==[@arg_TEST_PREFIX@NOT_LISTED]==] PROPERTIES
    WORKING_DIRECTORY [==[@folder@]==] LABELS faultcuda @properties@)
endif()
