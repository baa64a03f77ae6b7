"""What probes are written with. An observation is labelled with the code that made it."""

import ast
import ctypes
import json
import sys
import threading
from contextlib import contextmanager
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np
from cuda.bindings import driver as cu
from cuda.bindings import nvrtc  # noqa: F401
from cuda.bindings import runtime as rt

sys.path.append(str(Path(__file__).resolve().parents[2] / "support"))

from calls import compile_image, ok
from calls import struct as new_struct

SOURCE = b"""
__device__ int counter = 41;
__constant__ int table[4] = {1, 2, 3, 4};
extern "C" __global__ void put(int *p, int v) { p[blockIdx.x * blockDim.x + threadIdx.x] = v; }
extern "C" __global__ void add(int *p, int v) { p[0] += v; }
extern "C" __global__ void stop(int *p, int v) { if (v) __trap(); }
extern "C" __global__ void demand(int *p, int v) { assert(v == 0); }
extern "C" __global__ void __launch_bounds__(64) narrow(int *p, int v) { p[0] = v; }
extern "C" __global__ void count(int *p, int v) { p[0] = counter += table[v]; }
extern "C" __global__ void tiled(int *p, int v) {
  __shared__ int tile[1024];
  tile[threadIdx.x] = v;
  __syncthreads();
  p[0] = tile[v];
}
extern "C" __global__ void idle() {}
"""
HUGE, MIB = 1 << 46, 1 << 20
H2H, H2D, D2H, D2D, ANY = map(rt.cudaMemcpyKind, range(5))
GLOBAL, THREAD_LOCAL, RELAXED = map(rt.cudaStreamCaptureMode, range(3))
PROBES = {}
IMAGES = dict.fromkeys(["compute_75", "sm_75", "sm_90"])  # compiled once, before the forks
log = None
_alive = []  # what CUDA holds the address of


def on_new_environment():
    """The real bindings read the environment at their first call. The simulator's must be made again."""


def probe(function):
    assert function.__name__ not in PROBES
    PROBES[function.__name__] = function
    return function


def note(label, value):
    print(json.dumps([label, value], default=_plain), file=log)


def _plain(value):
    return value.partition(b"\0")[0].decode() if isinstance(value, bytes) else int(value)


@cache
def calls_in(path):
    calls = (node for node in ast.walk(ast.parse(Path(path).read_text())) if isinstance(node, ast.Call))
    return {(call.end_lineno, call.end_col_offset): call for call in calls}


def _label(case):
    caller = sys._getframe(2)
    _, line, _, column = next(islice(caller.f_code.co_positions(), caller.f_lasti // 2, None))
    call = calls_in(caller.f_code.co_filename)[line, column]
    return ast.unparse(call.args[0]) + ("" if case is None else f" for {case}")


def see(result, case=None):
    """Observe a call's status, and return its first output. Or observe a plain value."""
    is_call = isinstance(result, tuple)
    note(_label(case), result[0] if is_call else result)
    return result[1] if is_call and len(result) > 1 else None


def see_all(result, case=None):
    """Observe a call's status and its outputs."""
    note(_label(case), result)


def struct(kind, /, **fields):
    _alive.append(made := new_struct(kind, **fields))
    return made


def newest(name, module=rt):
    """CUDA 12 has the present form of some functions under a suffix."""
    return getattr(module, f"{name}_v2", getattr(module, name))


def image(architecture="compute_75"):
    return IMAGES[architecture]


def compile_for(architecture):
    return compile_image(SOURCE, f"-arch={architecture}")


def module():
    ok(rt.cudaFree(0))
    return ok(cu.cuModuleLoadData(image()))


def kernel(name="put"):
    return ok(cu.cuModuleGetFunction(module(), name.encode()))


def arguments(pointer, value=7):
    values = np.array([int(pointer), value], np.uint64)
    _alive.extend([values, np.array([values.ctypes.data, values.ctypes.data + 8], np.uint64)])
    return _alive[-1].ctypes.data


def launch(function, pointer, value=7, grid=(1, 1, 1), block=(1, 1, 1), shared=0, stream=0):
    return cu.cuLaunchKernel(function, *grid, *block, shared, int(stream), arguments(pointer, value), 0)


def kernel_node(function, pointer, value=7, threads=1):
    shape = dict.fromkeys(["gridDimX", "gridDimY", "gridDimZ", "blockDimY", "blockDimZ"], 1)
    table = arguments(pointer, value)
    return struct(cu.CUDA_KERNEL_NODE_PARAMS, func=function, blockDimX=threads, kernelParams=table, **shape)


def zeros(size=1024):
    pointer = ok(rt.cudaMalloc(size))
    ok(rt.cudaMemset(pointer, 0, size))
    ok(rt.cudaDeviceSynchronize())
    return pointer


def pageable(size=4096):
    _alive.append(np.arange(size).astype(np.uint8))
    return _alive[-1].ctypes.data


def read(pointer, count=None, dtype=np.int32):
    out = np.zeros(count or 1, dtype)
    ok(rt.cudaMemcpy(out.ctypes.data, int(pointer), out.nbytes, ANY))
    return out.tolist() if count else int(out[0])


def host_int(pointer):
    return ctypes.c_int.from_address(int(pointer))


def stream(flags=0):
    return ok(rt.cudaStreamCreateWithFlags(flags))


def event(flags=0):
    return ok(rt.cudaEventCreateWithFlags(flags))


def on_thread(function):
    thread = threading.Thread(target=function)
    thread.start()
    thread.join()


def c_function(function, parameters=1):
    _alive.append(ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * parameters)(function))
    return ctypes.cast(_alive[-1], ctypes.c_void_p).value


@contextmanager
def blocked(handle):
    """Nothing in the stream gets further until the block ends."""
    gate = threading.Event()
    ok(rt.cudaLaunchHostFunc(handle, c_function(lambda _: gate.wait(3)), 0))
    try:
        yield
    finally:
        gate.set()


def captured(work):
    """The graph of what `work` does with a stream."""
    handle = stream()
    ok(rt.cudaStreamBeginCapture(handle, RELAXED))
    work(handle)
    return ok(rt.cudaStreamEndCapture(handle))


def run(executable):
    ok(rt.cudaGraphLaunch(int(executable), 0))
    return rt.cudaDeviceSynchronize()


def pool_properties(**fields):
    usual = {"allocType": rt.cudaMemAllocationType(1), "location__type": rt.cudaMemLocationType(1)}
    return struct(rt.cudaMemPoolProps, **usual | fields)


def physical(device=0):
    kinds = {"type": cu.CUmemAllocationType(1), "location__type": cu.CUmemLocationType(1)}
    return struct(cu.CUmemAllocationProp, **kinds, location__id=device)


def channel(*bits, kind=2):
    return ok(rt.cudaCreateChannelDesc(*(*bits, 0, 0, 0)[:4], rt.cudaChannelFormatKind(kind)))
