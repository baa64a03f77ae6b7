#include <gtest/gtest.h>

#include <faultcuda.hpp>
#include <stdexcept>

#include "histogram.h"

// An ordinary test. Under a sweep's fault it may throw, but it must not crash, leak or get a wrong answer.
TEST(Histogram, CountsEachByte) {
    std::vector<unsigned> bins = histogram("abracadabra");
    EXPECT_EQ(bins['a'], 5u);
    EXPECT_EQ(bins['b'], 2u);
    EXPECT_EQ(bins['z'], 0u);
}

// This one makes no CUDA call, so CTest shows its sweep as skipped.
TEST(Histogram, IsEmptyForNoText) { EXPECT_EQ(histogram(""), std::vector<unsigned>(256)); }

// A regression test for one failure.
TEST(Histogram, ReportsARejectedLaunchAndRecovers) {
    faultcuda::inject fault("launch=no_kernel_image");
    EXPECT_THROW(histogram("abracadabra"), std::runtime_error);
    EXPECT_EQ(fault.fired(), 1u);
    EXPECT_TRUE(fault.live().empty()) << fault.live().front();
    EXPECT_EQ(histogram("abracadabra")['a'], 5u);
}
