// The last error of a call in `main` makes a test throw, which skips the test's own release.
#include <gtest/gtest.h>

#include "store.h"

TEST(Early, SkipsItsRelease) {
  int* block = store::allocate();
  store::check(cudaGetLastError());
  store::release(block);
}

int main(int count, char** words) {
  testing::InitGoogleTest(&count, words);
  int* spare;
  if (!store::try_allocate(&spare)) store::release(spare);
  return RUN_ALL_TESTS();
}
