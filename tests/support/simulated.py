"""cuda-python on the simulator alone, with no shim in between and whatever device the machine has."""

import ctypes
import inspect
import textwrap
from functools import cache
from pathlib import Path

from calls import compile_image, ok
from children import run_python
from cuda.bindings import driver, runtime

from faultcuda._sim import stand_in


class Bindings:
    def __init__(self, module):
        self.bare = {name: inspect.unwrap(value) for name, value in vars(module).items() if callable(value)}

    def __getattr__(self, name):
        value = self.bare[name]
        setattr(self, name, value if isinstance(value, type) else stand_in(name, value))
        return getattr(self, name)


cu, rt = Bindings(driver), Bindings(runtime)
H2H, H2D, D2H, D2D, ANY = map(runtime.cudaMemcpyKind, range(5))
SOURCE = b"""
extern "C" __global__ void put(int *p, int v) { p[blockIdx.x * blockDim.x + threadIdx.x] = v; }
extern "C" __global__ void latch(volatile int *p, int v) { while (!*p) {} *p = v; }
extern "C" __global__ void heap(int *p, int v) { void *q = malloc(v); *p = q != nullptr; free(q); }
extern "C" __global__ void sample(int *p, int v) { *p = tex1Dfetch<int>((cudaTextureObject_t)v, 0); }
"""


def compiled(architecture, get=None, *options):
    return compile_image(SOURCE, f"-arch={architecture}", *options, get=get)


@cache
def ptx():
    return compiled("compute_75")


def kernel(name=b"put", image=None):
    ok(rt.cudaFree(0))
    return ok(cu.cuModuleGetFunction(ok(cu.cuModuleLoadData(image or ptx())), name))


def launch(function, pointer, value=7, threads=1, stream=0):
    arguments = (int(pointer), value), (ctypes.c_void_p, ctypes.c_int)
    return cu.cuLaunchKernel(function, 1, 1, 1, threads, 1, 1, 0, int(stream), arguments, 0)


def read(pointer, size=4):
    data = bytearray(size)
    ok(rt.cudaMemcpy(data, pointer, size, ANY))
    return bytes(data)


@cache
def c_function(function):
    """The C function and its address. The cache keeps it alive."""
    wrapper = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(function)
    return wrapper, ctypes.cast(wrapper, ctypes.c_void_p).value


def on_host(stream, function):
    ok(rt.cudaLaunchHostFunc(stream, c_function(function)[1], 0))


def run_program(source):
    """The standard output of a fresh interpreter that has this module's names."""
    script = "import sys\nfrom simulated import *\n" + textwrap.dedent(source)
    return run_python(Path(__file__).parent, "sim", "-c", script).clean_stdout()
