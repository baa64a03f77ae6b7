"""Modules and their kernels."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from cuda.bindings import driver, runtime

from ._compile import compile_cubin
from ._handle import CudaHandle
from ._status import check, succeeded


class Module(CudaHandle):
    """CUDA C++, compiled for the current device and loaded on it.

    `names` lists the kernels that are not `extern "C"`, such as "scale<float>". `options` go to NVRTC.
    """

    def __init__(
        self, source: str, names: Iterable[str] = (), *, options: Iterable[str] = (), filename: str = "module.cu"
    ) -> None:
        if isinstance(names, str) or isinstance(options, str):
            raise TypeError("names and options are lists of strings: put the string in brackets")
        self._cubin = compile_cubin(source, filename, tuple(names), (f"-arch={_architecture()}", *options))
        ensure_context()
        handle = check(driver.cuModuleLoadData(self._cubin.image), f"load {filename}")
        super().__init__(handle, lambda module: driver.cuModuleUnload(module))

    def kernel(self, name: str) -> "Kernel":
        symbol = self._cubin.symbols.get(name, name.encode())
        return Kernel(name, self, check(driver.cuModuleGetFunction(self.handle, symbol), f"find the kernel {name}"))


@dataclass(frozen=True, eq=False)
class Kernel:
    """What `Module.kernel` returns. It keeps its module loaded."""

    name: str
    module: Module
    _function: Any

    @property
    def handle(self) -> Any:
        if not self.module:
            raise ValueError(f"the module of the kernel {self.name} was closed")
        return self._function


def current_device() -> int:
    return int(check(runtime.cudaGetDevice(), "find the current device"))


def ensure_context() -> None:
    """The runtime gives a new thread a context by itself, but the driver does not."""
    current = driver.cuCtxGetCurrent()
    if not (succeeded(current) and int(current[1])):
        check(runtime.cudaSetDevice(current_device()), "start the current device")


def _architecture() -> str:
    attributes, device = runtime.cudaDeviceAttr, current_device()
    major, minor = (
        check(runtime.cudaDeviceGetAttribute(attribute, device), "read the compute capability")
        for attribute in (attributes.cudaDevAttrComputeCapabilityMajor, attributes.cudaDevAttrComputeCapabilityMinor)
    )
    return f"sm_{major}{minor}"
