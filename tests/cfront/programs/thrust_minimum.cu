// Thrust clears the error of this launch, and goes on. With an argument, the program drops an error that Thrust throws.
#include <thrust/device_vector.h>
#include <thrust/extrema.h>
#include <thrust/sequence.h>

#include <cstdio>

int main(int count, char **) try {
    thrust::device_vector<int> values(64);
    try {
        thrust::sequence(values.rbegin(), values.rend(), 1);
    } catch (...) {
        if (count == 1) throw;
    }
    std::printf("%td\n", thrust::min_element(values.begin(), values.end()) - values.begin());
} catch (const std::exception &error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
}
