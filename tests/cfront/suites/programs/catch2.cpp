#if VERSION == 2
#define CATCH_CONFIG_MAIN
#include <catch2/catch.hpp>
#else
#include <catch2/catch_test_macros.hpp>
#endif
#define FIXTURE_CASE TEST_CASE_METHOD
#include "named_cases.h"
