#include <gtest/gtest.h>
#include <unistd.h>

#include <faultcuda.hpp>
#include <filesystem>
#include <fstream>
#include <thread>

#define CASE TEST
#define SHOULD_EQUAL EXPECT_EQ
#define MUST_EQUAL ASSERT_EQ
#include "cases.h"

// What only GoogleTest has, or what need not be tried with each framework. These are in suites named `More...`.

TEST(MoreClean, UncheckedCallsOfItsOwn) {
  int *block, number = 4;
  cudaMalloc((void**)&block, sizeof number);
  cudaMemset(block, 0, sizeof number);
  cudaMemcpy(&number, block, sizeof number, cudaMemcpyDeviceToHost);
  EXPECT_EQ(number, 0);
  cudaFree(block);
}

void use_two() {
  int* first = store::allocate();
  int* second = store::allocate();
  store::release(first);
  store::release(second);
}
TEST(MoreClean, HelperSkipsItsReleases) { use_two(); }

template <class Number>
void check_a_copy() {
  store::Cell cell;
  Number number = 1;
  cudaMemset(cell.value, 0, sizeof number);
  cudaMemcpy(&number, cell.value, sizeof number, cudaMemcpyDeviceToHost);
  EXPECT_EQ(number, 0);
}
TEST(MoreClean, HelperWithAssertions) { check_a_copy<int>(); }

template <class Number>
struct Halves {
  Halves() {
    store::check(cudaMalloc(&low, sizeof(Number)));
    store::check(cudaMalloc(&high, sizeof(Number)));
  }
  ~Halves() { cudaFree(low), cudaFree(high); }
  void *low, *high;
};
TEST(MoreLeak, InTheTestsFileAndForEachType) {
  Halves<int> narrow;
  Halves<long> wide;
}

TEST(MoreClean, Flag) {
  store::Cell cell;
  EXPECT_TRUE(store::cleared(cell.value));
}

TEST(MoreClean, OwnCheckExits) {
  store::Cell cell;
  OR_EXIT(store::try_clear(cell.value));
}

TEST(MoreClean, LeaksWithoutAFault) { store::allocate(); }
TEST(MoreClean, Skips) { GTEST_SKIP(); }
TEST(MoreClean, DISABLED_Fails) { FAIL(); }

TEST(MoreCleanDeathTest, Aborts) {
  store::Cell cell;
  EXPECT_DEATH(std::abort(), "");
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_DEATH((store::round_trip(1), std::fputs("gone", stderr), std::abort()), "gone");
  GTEST_FLAG_SET(death_test_style, "fast");
}

struct MoreCleanSuite : testing::Test {
  static void SetUpTestSuite() { shared = new store::Cell; }
  static void TearDownTestSuite() { delete shared, shared = nullptr; }
  void SetUp() override { cudaMalloc(&own, 4); }
  void TearDown() override { cudaFree(own); }
  static inline store::Cell* shared;
  void* own = nullptr;
};
TEST_F(MoreCleanSuite, Uses) { shared->set(1); }

struct MoreCleanValues : testing::TestWithParam<int> {};
TEST_P(MoreCleanValues, Allocates) { store::Cell cell; }
INSTANTIATE_TEST_SUITE_P(Two, MoreCleanValues, testing::Values(5, 40));

template <class>
struct MoreCleanTyped : testing::Test {};
TYPED_TEST_SUITE(MoreCleanTyped, testing::Types<int>);
TYPED_TEST(MoreCleanTyped, Allocates) { store::Cell cell; }

TEST(MoreSwallowed, Noticed) {
  store::Cell cell;
  cell.set(5);
  EXPECT_EQ(store::read_or_guess_badly(cell), 5);
}

struct MoreCrashInTearDown : testing::Test {
  void TearDown() override { table.close(); }
  store::TableBadly table;
};
TEST_F(MoreCrashInTearDown, Grows) { table.grow(); }

TEST(MoreClean, GoesOnAfterAFailure) {
  store::TableBadly table;
  EXPECT_NO_THROW(table.grow());
  table.close();
}

TEST(MoreSwallowed, LibraryHasASetUp) {
  store::Layer layer;
  layer.cell.set(3);
  layer.SetUp();
  double err = layer.cell.get();
  EXPECT_LT(err, 0.5) << "the error is too large";
}

TEST(MoreClean, OwnThread) { std::thread([] { store::Cell cell; }).join(); }

TEST(MoreClean, CapturesOutput) {
  testing::internal::CaptureStderr();
  store::Cell cell;
  testing::internal::GetCapturedStderr();
}

TEST(MoreClean, RemovesItsFolder) {
  ASSERT_TRUE(std::filesystem::create_directory("scratch"));
  std::ofstream("scratch/file") << "text";
  store::Cell cell;
  std::filesystem::remove_all("scratch");
}

TEST(MoreCrash, Exits) { store::wait_or_exit(); }

TEST(MoreCrash, AtExit) { static store::EventBadly event; }

// These are run only by name.

TEST(Odd, Fails) { EXPECT_EQ(store::round_trip(1), 2); }
TEST(Odd, Waits) { store::Cell cell; std::ofstream("waiting"), pause(); }
TEST(Odd, Retries) { while (!store::cleared(store::Cell().value)) pause(); }
static bool is_spoiled;
TEST(Odd, Spoils) { store::Cell cell; is_spoiled = true; }
TEST(Odd, Unspoiled) { EXPECT_FALSE(is_spoiled); }

TEST(Odd, RewritesAFile) {
  std::rename("kept", "kept.old");
  std::ofstream copy("kept");
  usleep(50'000);  // A second run of this test would now take the empty file for the original.
  copy << std::ifstream("kept.old").rdbuf();
  std::remove("kept.old");
  store::Cell cell;
}

TEST(Odd, NeedsItsSurroundings) {
  ASSERT_STREQ(std::getenv("COLOUR"), "dark red");
  ASSERT_TRUE(std::ifstream("fixture"));
  store::Cell cell;
  cell.set_badly(1);
}

TEST(OddScope, Fires) {
  faultcuda::inject fault("copy=invalid_value");
  EXPECT_ANY_THROW(store::round_trip(1));
}

TEST(OddScope, NeverFires) { faultcuda::inject fault("copy=invalid_value"); }

TEST(OddScope, Leaks) {
  faultcuda::inject fault("copy=invalid_value");
  EXPECT_ANY_THROW(store::Cell().set_badly(1));
}

TEST(OddScope, EndsTheProcess) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  faultcuda::inject fault("sync=unknown");
  EXPECT_DEATH(cudaDeviceSynchronize() ? std::abort() : void(), "");
}

struct OddScopeOfSuite : testing::Test {
  static void SetUpTestSuite() { fault = new faultcuda::inject("malloc=oom"); }
  static void TearDownTestSuite() { delete fault; }
  static inline faultcuda::inject* fault;
};
TEST_F(OddScopeOfSuite, First) {}
TEST_F(OddScopeOfSuite, Second) { EXPECT_ANY_THROW(store::Cell()); }

struct Prints : testing::Test {
  void TestBody() override { std::printf("ran %s|\n", testing::UnitTest::GetInstance()->current_test_info()->name()); }
};

struct Surroundings : testing::Environment {
  void SetUp() override { cell = new store::Cell; }
  void TearDown() override { delete cell, cell = nullptr; }
  store::Cell* cell = nullptr;
};

static bool is(const char* variable) { return std::getenv(variable); }

static int loaded = [] {
  if (is("LOADS")) std::ofstream(std::getenv("LOADS"), std::ios::app) << "loaded\n";
  if (is("CUDA_BEFORE_MAIN")) store::round_trip(1);
  if (is("THREAD_BEFORE_MAIN")) std::thread(pause).detach();
  return 0;
}();

int main(int count, char** arguments) {
  if (is("MAIN_FAILS")) return std::fputs("no licence\n", stderr), 3;
  if (is("MAIN_HANGS")) pause();
  for (auto name : {"odd", "odd*", "odder", "odd: one", "odd; one", "odd-one", "odd \"one\", too"})
    testing::RegisterTest("Names", name, nullptr, nullptr, __FILE__, __LINE__, [] { return new Prints; });
  testing::InitGoogleTest(&count, arguments);
  if (is("MAIN_FILTERS")) GTEST_FLAG_SET(filter, "Clean.*");
  if (is("ENVIRONMENT")) testing::AddGlobalTestEnvironment(new Surroundings);
  return RUN_ALL_TESTS();
}
