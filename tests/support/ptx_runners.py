"""Runs a kernel on the PTX interpreter alone, or on a GPU. Array arguments are buffers, updated in place."""

import bisect
import ctypes
import functools
import os
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from calls import compile_image, ok
from cuda.bindings import driver, nvrtc

from faultcuda._sim import ptx


def toolkit():
    """The folder of the CUDA toolkit, whose headers NVRTC lacks, or None. Only those of CUDA 13 are looked for."""
    if nvrtc.nvrtcVersion()[1] != 13:
        return None
    folders = [Path(sysconfig.get_path("purelib"), "nvidia/cu13"), Path("/usr/local/cuda")]
    return next((folder for folder in folders if (folder / "include/cccl").is_dir()), None)


needs_headers = pytest.mark.skipif(not toolkit(), reason="needs the CUDA toolkit's headers")


@functools.cache
def compile_cuda(source, *options):
    includes = [f"-I{toolkit()}/include", f"-I{toolkit()}/include/cccl"] if toolkit() else []
    target = [] if any(option.startswith("-arch") for option in options) else ["-arch=compute_90"]
    return compile_image(source.encode(), "-std=c++17", *target, *includes, *options).rstrip(b"\0").decode()


def dim3(size):
    return (*size, 1, 1)[:3] if isinstance(size, tuple) else (size, 1, 1)


class Memory:
    def __init__(self):
        self.bases, self.blocks, self.heap = [], {}, set()
        self.end = 0x7000_0000_0000

    def add(self, array):
        base = self.end
        self.end += array.nbytes // 512 * 512 + 1024
        self.bases.append(base)
        self.blocks[base] = array.reshape(-1).view(np.uint8)
        return base

    def region(self, address):
        base = self.bases[bisect.bisect(self.bases, address) - 1] if self.bases else 0
        return (base, self.blocks[base]) if 0 <= address - base < len(self.blocks.get(base, ())) else None

    def malloc(self, size):
        if size > 8 << 20:
            return 0
        self.heap.add(address := self.add(np.empty(size, np.uint8)))
        return address

    def free(self, address):
        return address in self.heap and self.blocks.pop(address, None) is not None

    def print(self, text):
        os.write(1, text)


class Interpreter:
    def __init__(self, text):
        self.module, self.memory = ptx.parse(text), Memory()
        variables = self.module.variables.items()
        addresses = {name: self.memory.add(np.full(each.size, 0xCD, np.uint8)) for name, each in variables}
        self.program = ptx.Program(self.module, addresses, self.memory)

    def launch(self, kernel, grid, block, *arguments, shared=0, **options):
        packed = b""
        for parameter, argument in zip(self.module.kernels[kernel].parameters, arguments, strict=True):
            value = np.uint64(self.memory.add(argument)) if isinstance(argument, np.ndarray) else argument
            packed = packed.ljust(parameter.offset, b"\0") + value.tobytes()
        list(self.program.start(kernel, dim3(grid), dim3(block), shared, packed, **options))


class Gpu:
    def __init__(self, text):
        ok(driver.cuInit(0))
        ok(driver.cuCtxSetCurrent(ok(driver.cuDevicePrimaryCtxRetain(0))))
        self.module = ok(driver.cuModuleLoadData(text.encode() + b"\0"))

    def launch(self, kernel, grid, block, *arguments, shared=0):
        function = ok(driver.cuModuleGetFunction(self.module, kernel.encode()))
        arrays = {index: each for index, each in enumerate(arguments) if isinstance(each, np.ndarray)}
        buffers = {index: ok(driver.cuMemAlloc(array.nbytes)) for index, array in arrays.items()}
        for index, array in arrays.items():
            ok(driver.cuMemcpyHtoD(buffers[index], array.ctypes.data, array.nbytes))
        values = [np.array(np.uint64(int(buffers[k])) if k in buffers else each) for k, each in enumerate(arguments)]
        pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        ok(driver.cuLaunchKernel(function, *dim3(grid), *dim3(block), shared, 0, ctypes.addressof(pointers), 0))
        ok(driver.cuCtxSynchronize())
        for index, array in arrays.items():
            ok(driver.cuMemcpyDtoH(array.ctypes.data, buffers[index], array.nbytes))
            ok(driver.cuMemFree(buffers[index]))
