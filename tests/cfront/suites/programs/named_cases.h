// For Catch2 and doctest, whose tests have any text as a name.
#define CASE(kind, name) TEST_CASE(#kind "." #name)
#define SHOULD_EQUAL(left, right) CHECK(left == right)
#define MUST_EQUAL(left, right) REQUIRE(left == right)
#include "cases.h"

TEST_CASE("Clean.Sections") {
  store::Cell cell;
  SECTION("thrice") {
    for (int i = 0; i < 3; i++) cell.set(i);
  }
  SECTION("once") { CHECK_NOTHROW(cell.set(1)); }
}

struct Unchecked {
  int* block = nullptr;
  Unchecked() { cudaMalloc((void**)&block, sizeof *block); }
  ~Unchecked() { cudaFree(block); }
};
FIXTURE_CASE(Unchecked, "Clean.Fixture") { CHECK(store::try_clear(block) == 0); }

#define ODD(name) TEST_CASE(name) { std::printf("ran %s|\n", name), std::fflush(stdout); }
ODD("odd") ODD("odd*") ODD("odder") ODD("*odd") ODD("odd, one") ODD("odd; one") ODD("odd \"one\"") ODD("odd 'one'")
ODD("exclude: odd") ODD("-odd") ODD("#odd") ODD("[odd] one") ODD("~odd") ODD("odd\\one") ODD("odd?") ODD("odds") ODD("odd <&> $HOME")
