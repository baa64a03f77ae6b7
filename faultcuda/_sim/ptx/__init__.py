"""A PTX interpreter that runs all of a launch's threads in lockstep, as NumPy arrays.

    module = parse(text)                          # may be cached and shared between devices
    addresses = {name: allocate(max(v.size, 1)) for name, v in module.variables.items()}
    program = Program(module, addresses, memory)  # writes the variables' initial values
    program.launch("add", grid, block, dynamic_shared_bytes, packed_parameters)
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from faultcuda._errors import FaultcudaError

Dim3 = tuple[int, int, int]


class InvalidPtx(FaultcudaError):
    """The text is not PTX: CUDA_ERROR_INVALID_PTX. The message suits the JIT's error log."""


class KernelFault(FaultcudaError):
    """A kernel did what gives a sticky error on a GPU. The message names the kernel, the thread and the address."""

    code: int  # 700, 702, 710, 715, 716, 717 or 719, the same in both APIs
    address: int | None  # of a bad access to global memory, so that the caller can say "freed at ..."


class Memory(Protocol):
    """What a kernel can reach. Addresses are below 2**48."""

    def region(self, address: int) -> tuple[int, NDArray[np.uint8]] | None:
        """The base and the bytes of the live allocation that holds `address`. It may be huge, or read-only."""

    def malloc(self, size: int) -> int:
        """A kernel's malloc(): a 16-byte aligned address that `region` knows, or 0 when the heap is full."""

    def free(self, address: int) -> bool:
        """A kernel's free(). False if `malloc` did not return that address."""


@dataclass
class Variable:
    space: str  # "global" or "const"
    size: int
    alignment: int
    managed: bool


@dataclass
class Parameter:
    offset: int
    size: int


class Kernel:
    name: str
    parameters: list[Parameter]
    parameter_bytes: int
    shared_bytes: int  # static
    local_bytes: int
    max_threads: int | None  # __launch_bounds__; the caller enforces it, like every launch limit
    required_block: Dim3 | None


class Module:
    version: tuple[int, int]  # of the PTX ISA
    target: int  # 90 for sm_90
    target_suffix: str  # "a" for sm_90a, "f" for sm_100f, else ""
    kernels: dict[str, Kernel]
    variables: dict[str, Variable]  # those that the caller allocates


def parse(text: str) -> Module:
    """Raises InvalidPtx. Instructions are decoded at a kernel's first launch."""
    raise NotImplementedError


class Program:
    """A module, loaded on one device."""

    def __init__(self, module: Module, addresses: Mapping[str, int], memory: Memory) -> None:
        raise NotImplementedError

    def launch(self, kernel: str, grid: Dim3, block: Dim3, shared_bytes: int, parameters: bytes) -> None:
        """Run a kernel to its end. Raises KernelFault, or Unmodelled. printf writes to file descriptor 1."""
        raise NotImplementedError


def modelled_instructions() -> list[str]:
    raise NotImplementedError
