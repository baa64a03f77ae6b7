// Prints the sum, the least and the greatest of some scrambled numbers, and a checksum of their sorted order.
#include <thrust/device_vector.h>
#include <thrust/host_vector.h>
#include <thrust/reduce.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>
#include <thrust/transform.h>

#include <cstdio>

struct Scramble {
    __device__ unsigned operator()(unsigned i) const { return i * 2654435761u % 1000003; }
};

int main(int, char **arguments) try {
    thrust::device_vector<unsigned> values(std::stoul(arguments[1]));
    thrust::sequence(values.begin(), values.end());
    thrust::transform(values.begin(), values.end(), values.begin(), Scramble());
    unsigned long long sum = thrust::reduce(values.begin(), values.end(), 0ull), checksum = 0;
    thrust::sort(values.begin(), values.end());
    thrust::host_vector<unsigned> sorted = values;
    for (size_t i = 0; i < sorted.size(); i++) checksum += i * sorted[i];
    std::printf("%llu %u %u %llu\n", sum, sorted.front(), sorted.back(), checksum);
} catch (const std::exception &error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
}
