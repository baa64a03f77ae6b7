"""The PTX interpreter against Numba's CUDA simulator, and how it scales. Needs `pip install --group bench`."""

import os
import resource
import sys
import time
import timeit
from pathlib import Path
from unittest import mock

import numpy as np

os.environ["NUMBA_ENABLE_CUDASIM"] = "1"
sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))

from numba import cuda, float32
from ptx_runners import Interpreter, compile_cuda

from faultcuda._sim.ptx import loops

BLOCK = 256
ADD = """
extern "C" __global__ void add(const float *a, const float *b, float *out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = a[i] + b[i];
}"""
REDUCE = """
extern "C" __global__ void reduce(const float *a, float *out) {
  __shared__ float partial[256];
  int t = threadIdx.x;
  partial[t] = a[blockIdx.x * blockDim.x + t];
  __syncthreads();
  for (int step = blockDim.x / 2; step; step /= 2) {
    if (t < step) partial[t] += partial[t + step];
    __syncthreads();
  }
  if (t == 0) out[blockIdx.x] = partial[0];
}"""
TILE = 16
MATMUL = f"""
extern "C" __global__ void matmul(const float *a, const float *b, float *out, int n) {{
  __shared__ float left[{TILE}][{TILE}], right[{TILE}][{TILE}];
  int x = threadIdx.x, y = threadIdx.y, column = blockIdx.x * {TILE} + x, row = blockIdx.y * {TILE} + y;
  float sum = 0;
  for (int start = 0; start < n; start += {TILE}) {{
    left[y][x] = a[row * n + start + x];
    right[y][x] = b[(start + y) * n + column];
    __syncthreads();
    for (int k = 0; k < {TILE}; ++k) sum += left[y][k] * right[k][x];
    __syncthreads();
  }}
  out[row * n + column] = sum;
}}"""


@cuda.jit
def numba_add(a, b, out, n):
    i = cuda.grid(1)
    if i < n:
        out[i] = a[i] + b[i]


@cuda.jit
def numba_reduce(a, out):
    partial = cuda.shared.array(BLOCK, float32)
    t = cuda.threadIdx.x
    partial[t] = a[cuda.grid(1)]
    cuda.syncthreads()
    step = cuda.blockDim.x // 2
    while step:
        if t < step:
            partial[t] += partial[t + step]
        cuda.syncthreads()
        step //= 2
    if t == 0:
        out[cuda.blockIdx.x] = partial[0]


def seconds(function, repeat):
    """Of processor time, so that a busy machine does not favour the shorter run."""
    return min(timeit.repeat(function, timer=time.process_time, number=1, repeat=repeat))


def against_numba(title, text, name, rival, inputs, expected, *scalars):
    device, blocks = Interpreter(text), len(inputs[0]) // BLOCK
    ours, theirs = np.zeros_like(expected), np.zeros_like(expected)
    taken = seconds(lambda: device.launch(name, blocks, BLOCK, *inputs, ours, *scalars), 20)
    baseline = seconds(lambda: rival[blocks, BLOCK](*inputs, theirs, *scalars), 1)
    assert np.array_equal(ours, expected)
    assert np.array_equal(theirs, expected)
    print(f"{title}: {taken * 1e3:.2f} ms; Numba's simulator {baseline:.2f} s; {baseline / taken:.0f}x faster")


def tiled_matmul(n=512):
    """Against the interpreter as it is when installed without a C compiler."""
    a, b = np.random.default_rng(0).integers(-8, 8, (2, n, n)).astype("f4")
    device = Interpreter(compile_cuda(MATMUL))

    def multiply():
        out = np.zeros_like(a)
        taken = seconds(lambda: device.launch("matmul", (n // TILE,) * 2, (TILE, TILE), a, b, out, np.int32(n)), 3)
        assert np.array_equal(out, a @ b)
        return taken / n**3 * 1e9

    taken = multiply()
    with mock.patch.multiple(loops, transfer=lambda *_: False, multiply_add=lambda *_: False):
        baseline = multiply()
    print(f"tiled matmul of {n}: {taken:.1f} ns a product; without C {baseline:.1f} ns; {baseline / taken:.1f}x faster")


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def scaling(text):
    device, count = Interpreter(text), 1 << 24
    a, out = np.ones(count, "f4"), np.ones(count, "f4")
    before = peak_megabytes()

    def per_thread(n):
        return seconds(lambda: device.launch("add", n // BLOCK, BLOCK, a, a, out, np.int32(n)), 3) / n * 1e9

    small, large = per_thread(count >> 4), per_thread(count)
    assert out.min() == 2
    print(f"add, 16M threads: {large:.1f} ns a thread; 1M threads {small:.1f} ns; ratio {large / small:.2f}")
    extra = peak_megabytes() - before
    print(f"add, 16M threads: {extra:.0f} MB beyond its buffers; limit 500 MB; ratio {extra / 500:.2f}")


def small_launch(text):
    a = np.ones(32, "f4")
    device = Interpreter(text)
    again = seconds(lambda: device.launch("add", 1, 32, a, a, a, np.int32(32)), 200)
    first = seconds(lambda: Interpreter(text).launch("add", 1, 32, a, a, a, np.int32(32)), 200)
    print(f"add, 32 threads: {again * 1e6:.0f} us; with parsing {first * 1e6:.0f} us; ratio {again / first:.2f}")


def main():
    add, numbers = compile_cuda(ADD), np.arange(1 << 16, dtype="f4") % 97
    scaling(add)
    small_launch(add)
    tiled_matmul()
    against_numba("add, 65,536 threads", add, "add", numba_add, [numbers] * 2, 2 * numbers, np.int32(len(numbers)))
    some = numbers[:4096]
    sums = some.reshape(-1, BLOCK).sum(axis=1)
    against_numba("shared-memory reduction, 4,096 threads", compile_cuda(REDUCE), "reduce", numba_reduce, [some], sums)


if __name__ == "__main__":
    main()
