"""The device code, kernels and variables that nvcc's code registers as a program starts.

nvcc gives each kernel and variable a counterpart on the host. C names it by that address, which is its handle here.
"""

from enum import IntEnum
from functools import cached_property
from os import write
from types import SimpleNamespace
from typing import Any

from faultcuda._sim.api.modules import module_in
from faultcuda._sim.model.code import CodeLibrary, LibraryKernel
from faultcuda._sim.model.images import read_image
from faultcuda._sim.model.machine import Machine
from faultcuda._sim.model.memory import Block
from faultcuda._sim.model.objects import Object
from faultcuda._sim.status import INVALID_SYMBOL, StatusError, require
from faultcuda._sim.table import ApiCall


class RegistrationKind(IntEnum):
    """The `kind` of a `struct registration` in csrc/bridge.h."""

    BINARY = 0
    KERNEL = 1
    VARIABLE = 2
    MANAGED_VARIABLE = 3


class FatBinary(CodeLibrary):
    """The device code of one translation unit. It is not read until it is needed."""

    def __init__(self, machine: Machine, handle: int) -> None:
        self.machine, self.handle = machine, handle
        self.modules, self.kernels = {}, {}
        self.managed: list[HostVariable] = []
        self._is_explained = False

    @cached_property
    def image(self) -> bytes:  # type: ignore[override]
        return read_image(self.machine.host, self.handle)

    def explain(self, refusal: StatusError) -> None:
        if refusal.outputs and not self._is_explained:
            self._is_explained = True
            write(2, f"faultcuda: a kernel cannot be loaded: {refusal.outputs}\n".encode())


class _RegisteredSymbol(Object):
    """A kernel or a variable. Its name is read from the caller's memory when it is first needed."""

    def __init__(self, library: FatBinary, handle: int, name: int) -> None:
        self.library, self.handle, self._name = library, handle, name

    @cached_property
    def name(self) -> str:
        return self.library.machine.host.read_text(self._name).decode()


class HostKernel(_RegisteredSymbol, LibraryKernel):  # type: ignore[misc]
    """A kernel, whose handle is the address of its host function."""

    @cached_property
    def kernel(self) -> Any:  # type: ignore[override]
        self.library.kernels[self.name] = self
        return SimpleNamespace(name=self.name)


class HostVariable(_RegisteredSymbol):
    """A variable on the device, whose handle is the address of its counterpart on the host."""

    missing = INVALID_SYMBOL

    def block(self, call: ApiCall) -> Block:
        """Return its memory in the current context, loading its module there if need be."""
        variables = module_in(call, self.library, call.context).variables
        require(self.name in variables, INVALID_SYMBOL)
        return variables[self.name]


def add_registration(
    machine: Machine, binaries: dict[int, FatBinary], kind: int, binary: int, address: int, name: int
) -> None:
    """Add what one `struct registration` describes.

    It replaces anything at the same address, which belonged to a library that has been closed.
    """
    if kind == RegistrationKind.BINARY:
        binaries[binary] = machine.add(FatBinary(machine, binary))
    elif kind == RegistrationKind.MANAGED_VARIABLE:
        binaries[binary].managed.append(HostVariable(binaries[binary], address, name))
    else:
        machine.add((HostKernel if kind == RegistrationKind.KERNEL else HostVariable)(binaries[binary], address, name))
