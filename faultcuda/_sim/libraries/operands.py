"""Arrays in device memory, and the work that computes on them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from faultcuda._catalog import NodeType
from faultcuda._errors import Unmodelled
from faultcuda._sim.libraries.precisions import Array, Precision, precision
from faultcuda._sim.model.memory import READ, READ_WRITE, AddressSpace
from faultcuda._sim.model.objects import Context
from faultcuda._sim.model.work import Access, DeviceFault, Work
from faultcuda._sim.status import ILLEGAL_ADDRESS, MISALIGNED_ADDRESS


@dataclass(frozen=True)
class Operand:
    """Its memory is looked up when the work runs, as a GPU would, and again at each launch of a graph."""

    name: str
    address: int
    precision: Precision
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In elements, as is the batch's."""
    writes: bool = False
    batch_stride: int = 0
    is_indirect: bool = False
    """The address is that of an array of pointers, one for each item of the batch."""
    is_conjugated: bool = False
    factor: "Operand | bool" = True
    """If it is zero, the operand counts as zeros, and its memory is not looked at."""

    @property
    def size(self) -> int:
        """The bytes from one item's first element to the end of its last."""
        span = 1 + sum((length - 1) * abs(stride) for length, stride in zip(self.shape, self.strides, strict=True))
        return span * self.precision.stored.itemsize if all(self.shape) and self.factor else 0


def lent_workspace(address: int, size: int) -> Operand:
    """No routine here needs it, but it has to be there. Whether a GPU's would write to it is not known."""
    return Operand("workspace", address, precision("uint8"), (size if address else 0,), (1,))


class Routine(Work):
    """`compute` is called for each item of a batch, with each operand as an array and other arguments as they are."""

    node_type = NodeType.KERNEL
    noun = "library call"

    def __init__(
        self, name: str, memory: AddressSpace, compute: Callable[..., Any], arguments: Sequence[Any], count: int = 1
    ) -> None:
        self.name, self.memory, self.compute, self.arguments, self.count = name, memory, compute, arguments, count

    def accesses(self) -> list[Access]:
        found = []
        for each in self.arguments:
            if isinstance(each, Operand) and each.size and (block := self.memory.find(each.address)):
                is_dense = each.size == prod(each.shape) * each.precision.stored.itemsize
                is_exact = is_dense and self.count == 1 and not each.is_indirect
                found.append(Access(block, each.address, each.address + each.size, each.writes, is_exact))
        return found

    def run(self, context: Context) -> None:
        with np.errstate(all="ignore"):
            for index in range(self.count):
                self.call_with_arrays(self.compute, self.arguments, context, index)

    def call_with_arrays(self, function: Callable[..., Any], given: Sequence[Any], context: Context, index: int) -> Any:
        stored = {i: self._view(each, context, index) for i, each in enumerate(given) if isinstance(each, Operand)}
        arrays = list(given)
        for i, view in stored.items():
            arrays[i] = view.conj() if given[i].is_conjugated else given[i].precision.decode(view)
        result = function(*arrays)
        for i, view in stored.items():
            if given[i].writes:
                given[i].precision.encode(arrays[i], view)
        return result

    def _view(self, operand: Operand, context: Context, index: int) -> Array:
        dtype, size = operand.precision.stored, operand.size
        if not size or (isinstance(operand.factor, Operand) and not self._view(operand.factor, context, index)):
            return np.zeros(operand.shape, dtype)
        address = operand.address + index * operand.batch_stride * dtype.itemsize
        if operand.is_indirect:
            pointer = Operand(operand.name, operand.address, precision("uint64"), (), (), batch_stride=1)
            address = int(self._view(pointer, context, index))
        if address % dtype.itemsize:
            raise DeviceFault(MISALIGNED_ADDRESS, f"{self.name}'s `{operand.name}` is at the address {address:#x}")
        data = self._bytes(operand, address, context)
        # With a negative stride, as in BLAS, the first element lies last.
        first = sum(
            (length - 1) * -min(stride, 0) for length, stride in zip(operand.shape, operand.strides, strict=True)
        )
        strides = [stride * dtype.itemsize for stride in operand.strides]
        return np.ndarray(operand.shape, dtype, data, first * dtype.itemsize, strides)

    def _bytes(self, operand: Operand, address: int, context: Context) -> memoryview:
        blocks, needed = self.memory.cover(address, operand.size), READ_WRITE if operand.writes else READ
        if not blocks or any(block.permission(context) < needed for block in blocks):
            place = self.memory.explain(address)
            message = f"{self.name} needs {operand.size} bytes for `{operand.name}`, whose address is {place}"
            raise DeviceFault(ILLEGAL_ADDRESS, message)
        if blocks[1:]:
            raise Unmodelled(f"The simulator does not model {self.name} across several mappings. Run this on a GPU.")
        return blocks[0].bytes[address - blocks[0].base :][: operand.size]
