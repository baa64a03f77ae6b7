"""What a sweep of a GoogleTest suite costs on the simulator, against `faultcuda run` of it. It needs libgtest-dev.

Give the numbers of tests as arguments. The default is 200 and 2,000, which takes a quarter of an hour.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from common import NVCC

SUITE = """
#include <gtest/gtest.h>

void check(cudaError_t status) {
  if (status) cudaGetLastError(), throw std::runtime_error(cudaGetErrorString(status));
}

struct Buffer {
  float* data = nullptr;
  explicit Buffer(size_t bytes) { check(cudaMalloc(&data, bytes)); }
  ~Buffer() { cudaFree(data); }
};

__global__ void add_kernel(const float* left, float* right) { right[threadIdx.x] += left[threadIdx.x]; }

std::vector<float> doubled(std::vector<float> values) {
  size_t bytes = values.size() * sizeof(float);
  Buffer left(bytes);
  Buffer right(bytes);
  check(cudaMemcpy(left.data, values.data(), bytes, cudaMemcpyHostToDevice));
  check(cudaMemcpy(right.data, values.data(), bytes, cudaMemcpyHostToDevice));
  add_kernel<<<1, values.size()>>>(left.data, right.data);
  check(cudaGetLastError());
  check(cudaMemcpy(values.data(), right.data, bytes, cudaMemcpyDeviceToHost));
  return values;
}

struct Many : testing::TestWithParam<int> {};
TEST_P(Many, Doubles) { EXPECT_EQ(doubled(std::vector<float>(1 + GetParam() % 100, 3)).back(), 6); }
INSTANTIATE_TEST_SUITE_P(Sizes, Many, testing::Range(0, std::atoi(std::getenv("TESTS"))));
"""


def measure(folder, count, *arguments):
    """Return the seconds and the number of trials."""
    command = [sys.executable, "-m", "faultcuda", *arguments, "--device=sim", "--report=report.json", "--", "./suite"]
    start = time.perf_counter()
    subprocess.run(command, cwd=folder, env=os.environ | {"TESTS": str(count)}, check=True, capture_output=True)
    seconds, tests = time.perf_counter() - start, json.loads((folder / "report.json").read_text())["tests"]
    assert len(tests) == count
    return seconds, sum(test["trials"] for test in tests)


with TemporaryDirectory() as name:
    folder = Path(name)
    (folder / "suite.cu").write_text(SUITE)
    linking = [f"-L{Path(NVCC).parents[1] / 'lib'}", "-lgtest_main", "-lgtest"]
    subprocess.run([NVCC, "-g", "suite.cu", *linking, "-o", "suite"], cwd=folder, check=True)
    for count in map(int, sys.argv[1:] or [200, 2000]):
        plain = median(measure(folder, count, "run")[0] for _ in range(3))
        print(f"{count:,} tests: a plain run takes {plain:.2f} s", flush=True)
        for depth in "quick", "sites":
            seconds, trials = measure(folder, count, "sweep", f"--depth={depth}")
            each = f"{1000 * seconds / count:.0f} ms a test"
            print(
                f"  depth={depth}: {trials:,} trials in {seconds:.1f} s, {each}; ratio {seconds / plain:.1f}",
                flush=True,
            )
