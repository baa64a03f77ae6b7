"""Parameters, printf, and launches that are larger than one batch."""

import ctypes
import mmap
import tracemalloc

import numpy as np
import pytest
from ptx_runners import Interpreter, compile_cuda, needs_headers

from faultcuda._sim import ptx
from faultcuda._sim.targets import Target


def source(body, parameters="unsigned *o", before=""):
    start = "unsigned id = blockIdx.x * blockDim.x + threadIdx.x;"
    return compile_cuda(f'{before}\nextern "C" __global__ void k({parameters}) {{ {start} {body} }}')


def test_a_kernel_describes_itself():
    text = compile_cuda("""
        __constant__ double scale[3]; __managed__ short flag; struct S { char c; double d; };
        __device__ __noinline__ void helper(int *p) { __shared__ int inner[5]; inner[*p] = 1; *p = inner[flag]; }
        extern "C" __global__ void __launch_bounds__(96) k(char a, S s, int *p) {
            __shared__ volatile int outer[3]; outer[a] = s.d * scale[s.c]; helper(p); }
        extern "C" __global__ void other() {}""")
    module = ptx.parse(text)
    kernel = module.kernels["k"]
    assert (module.target.architecture, kernel.parameters, kernel.parameter_bytes) == (
        90,
        [(0, 1), (8, 16), (24, 8)],
        32,
    )
    assert (kernel.shared_bytes, kernel.max_threads, module.kernels["other"].shared_bytes) == (32, 96, 0)
    described = {name: (each.space, each.size, each.managed) for name, each in module.variables.items()}
    assert described == {"scale": ("const", 24, False), "flag": ("global", 2, True)}


@pytest.mark.parametrize("qualifier", ["", "const __grid_constant__"])
def test_a_struct_parameter_can_be_indexed(load, qualifier):
    before = "struct S { short v[6]; }; __device__ __noinline__ int at(const S &s, int i) { return s.v[i]; }"
    text = source("o[id] = s.v[id] * at(s, 5 - id) + c;", f"signed char c, {qualifier} S s, int *o", before)
    out = np.zeros(6, "i4")
    load(text).launch("k", 1, 6, np.int8(-1), np.void(np.array([1, -2, 3, 4, 5, 6], "i2").tobytes()), out)
    assert out.tolist() == [5, -11, 11, 11, -11, 5]


def test_printf(load, capfd):
    body = r"""int n = o[0];
        o[1] = printf("%d|%5.2f|%-6s|%c|%#x|%lld|%p|%p|%e|%g|%a|%%\n",
                      -n, 2.5f, "ab", 'x', 255, -1ll << 40, (void *)0, (void *)0x1230, 1e-7, 1e10, 0.75);
        printf("%05d|%+d|%hd|%lu|%s|%f|%f|%08.3f|%o|%.3d|%*d|%y\n",
               -42, n, 70000, 1ul << 63, (char *)0, sqrtf(-n), -1.0 / (n - 1), -3.14159, 8, 5, 4, n);"""
    out = np.ones(2, "u4")
    load(source(body)).launch("k", 1, 1, out)
    ctypes.CDLL(None).fflush(None)
    assert capfd.readouterr().out.splitlines() == [
        "-1| 2.50|ab    |x|0xff|-1099511627776|(nil)|0x1230|1.000000e-07|1e+10|0x1.8p-1|%",
        "-0042|+1|4464|9223372036854775808|(null)|nan|-inf|-003.142|10|005|   1|%y",
    ]
    assert out[1] == 11


def test_a_block_can_wait_for_one_in_a_later_batch(load):
    body = """if (threadIdx.x == 0) { atomicAdd(o, 1); while (*(volatile unsigned *)o < gridDim.x) {} }
              __syncthreads(); atomicAdd(o + 1, 1);"""
    out = np.zeros(2, "u4")
    load(source(body)).launch("k", 100, 1024, out)
    assert out.tolist() == [100, 102400]


def test_a_counted_loop_of_contended_atomics_keeps_its_threads_together():
    body = "for (int i = 0; i < o[2]; ++i) atomicAdd(o + 1, atomicExch(o, 1));"
    out = np.array([0, 0, 200], "u4")
    Interpreter(source(body)).launch("k", 64, 256, out, time_limit=5)
    assert out[1] == 200 * 64 * 256 - 1


def test_look_back_crosses_batches(load):
    body = """volatile unsigned *v = o; unsigned b = blockIdx.x;
              if (threadIdx.x == 0) { while (b && !v[b - 1]) {} v[b] = b ? v[b - 1] + 2 : 1; }"""
    out = np.zeros(300, "u4")
    load(source(body)).launch("k", 300, 256, out)
    assert out.tolist() == list(range(1, 600, 2))


@needs_headers
def test_a_cooperative_launch_can_synchronize_its_grid():
    body = "o[id] = id; cooperative_groups::this_grid().sync(); o[40960 + id] = o[40959 - id];"
    device, out = Interpreter(source(body, before="#include <cooperative_groups.h>")), np.zeros((2, 40960), "u4")
    device.launch("k", 40, 1024, out, cooperative=True)
    assert (out[1] == np.arange(40960)[::-1]).all()
    with pytest.raises(ptx.KernelFault, match="trapped"):
        device.launch("k", 40, 1024, out)


def test_threads_can_point_into_many_allocations():
    device = Interpreter(source("o[id] = *p[id % 50] + atomicAdd(p[id % 50] + 1, 1);", "unsigned **p, unsigned *o"))
    pointers = np.array([device.memory.add(np.array([100 * k, 0], "u4")) for k in range(50)][::-1], "u8")
    out = np.zeros(100, "u4")
    device.launch("k", 1, 100, pointers, out)
    assert out.tolist() == [100 * (49 - k % 50) + k // 50 for k in range(100)]


def test_the_far_end_of_a_huge_allocation_is_reached():
    huge = np.frombuffer(mmap.mmap(-1, 6 << 30), "u4")
    Interpreter(source("o[(1ull << 30) + id * (1ull << 20)] = id;")).launch("k", 1, 4, huge)
    assert huge[1 << 30 :: 1 << 20][:4].tolist() == [0, 1, 2, 3]


def test_memory_does_not_grow_with_the_grid():
    device, out = Interpreter(source("o[id] = id;")), np.zeros(1 << 22, "u4")
    tracemalloc.start()
    device.launch("k", 1 << 14, 256, out)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (out == np.arange(1 << 22)).all()
    assert peak < out.nbytes / 2


@pytest.mark.parametrize(
    "header", [".version 8.8 .target compute_90a", "// .target sm_50\n.version 8.8\n .target sm_90a"]
)
def test_a_target_is_the_same_whether_or_not_the_module_is_parsed(header):
    assert ptx.parse(header).target == Target.of_ptx(header.encode()) == (90, "a")
