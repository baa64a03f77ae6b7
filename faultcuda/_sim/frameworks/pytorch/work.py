"""A CPU kernel of PyTorch's as work in a stream. It computes in the simulator's memory."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from faultcuda._catalog import NodeType
from faultcuda._errors import Unmodelled
from faultcuda._sim.model.machine import Machine
from faultcuda._sim.model.memory import Block
from faultcuda._sim.model.objects import Context
from faultcuda._sim.model.work import Access, DeviceFault, Work
from faultcuda._sim.status import ASSERT, ILLEGAL_ADDRESS

torch: Any = import_module("torch")
CPU = torch.device("cpu")
_IS_AN_ASSERTION = re.compile(r"out of (bounds|range)|probability|multinomial|between 0 and 1|assert", re.I).search
_WIDER = {torch.half: torch.float, torch.bfloat16: torch.float, torch.chalf: torch.cfloat}
_Key, _KeySet = torch._C.DispatchKey, torch._C.DispatchKeySet
_INCLUDED = _KeySet(_Key.BackendSelect)
_EXCLUDED = _KeySet(_Key.AutocastCPU) | _KeySet(_Key.AutocastCUDA) | _KeySet(_Key.AutogradFunctionality)
_storages: WeakKeyDictionary[Block, Any] = WeakKeyDictionary()


class Place(NamedTuple):
    """Where a tensor lies. Queued work must not keep the tensor alive, as a kernel would not."""

    address: int
    dtype: Any
    shape: Any
    strides: tuple[int, ...]
    is_conjugated: bool
    is_negated: bool

    @property
    def size(self) -> int:
        span = 1 + sum((length - 1) * stride for length, stride in zip(self.shape, self.strides, strict=True))
        return int(span * self.dtype.itemsize) if all(self.shape) else 0

    @property
    def is_dense(self) -> bool:
        return bool(self.size == self.shape.numel() * self.dtype.itemsize)

    def on_cpu(self) -> Any:
        if not (size := self.size):
            return torch.empty_strided(self.shape, self.strides, dtype=self.dtype, device=CPU)
        memory = Machine.current.memory
        if not (blocks := memory.cover(self.address, size)):
            raise DeviceFault(ILLEGAL_ADDRESS, f"a tensor's address is {memory.explain(self.address)}")
        block, *further = blocks
        if further:
            raise Unmodelled("The simulator does not model a tensor across several mappings. Run this on a GPU.")
        if block not in _storages:
            _storages[block] = torch.frombuffer(block.bytes, dtype=torch.uint8).untyped_storage()
        offset = (self.address - block.base) // self.dtype.itemsize
        tensor = torch.empty(0, dtype=self.dtype, device=CPU).set_(_storages[block], offset, self.shape, self.strides)
        tensor = tensor.conj() if self.is_conjugated else tensor
        return tensor._neg_view() if self.is_negated else tensor


def each_leaf(change: Callable[[Any], Any], value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)([each_leaf(change, each) for each in value])
    return {name: each_leaf(change, each) for name, each in value.items()} if type(value) is dict else change(value)


def leaves(value: Any) -> list[Any]:
    found: list[Any] = []
    each_leaf(found.append, value)
    return found


def detached(value: Any) -> Any:
    """Return an argument as queued work keeps it."""
    if not isinstance(value, torch.Tensor):
        return CPU if isinstance(value, torch.device) else None if isinstance(value, torch.Generator) else value
    if value.is_cuda:
        return Place(value.data_ptr(), value.dtype, value.shape, value.stride(), value.is_conj(), value.is_neg())
    return value.detach().clone()


def on_cpu(value: Any) -> Any:
    return value.on_cpu() if isinstance(value, Place) else value


@contextmanager
def plain_dispatch(seed: int | None) -> Iterator[None]:
    """The work may run inside any later call, under whichever modes are on then."""
    with torch._C._ForceDispatchKeyGuard(_INCLUDED, _EXCLUDED), torch._C.DisableTorchFunction(), torch.no_grad():
        state = None if seed is None else torch.get_rng_state()
        if seed is not None:
            torch.default_generator.manual_seed(seed)
        try:
            yield
        finally:
            if state is not None:
                torch.set_rng_state(state)


def compute(kernel: Callable[..., Any], arguments: Any, keywords: Any) -> Any:
    """Some CPU kernels lack half precision, or do not mix it with float as CUDA's do."""
    given = arguments, keywords
    try:
        return kernel(*arguments, **keywords)
    except RuntimeError:
        if not any(isinstance(each, torch.Tensor) and each.dtype in _WIDER for each in leaves(given)):
            raise
    widened = each_leaf(lambda x: x.to(_WIDER.get(x.dtype, x.dtype)) if isinstance(x, torch.Tensor) else x, given)
    before = [each.clone() if isinstance(each, torch.Tensor) else None for each in leaves(widened)]
    result = kernel(*widened[0], **widened[1])
    for narrow, wide, old in zip(leaves(given), leaves(widened), before, strict=True):
        if narrow is not wide and not wide.equal(old):
            narrow.copy_(wide)
    return result


class CpuKernel(Work):
    node_type = NodeType.KERNEL
    noun = "kernel"

    def __init__(self, name: str, kernel: Callable[..., Any], given: Any, results: Any, seed: int | None) -> None:
        self._name, self._kernel, self._seed = name, kernel, seed
        self._given, self._results = each_leaf(detached, given), leaves(each_leaf(detached, results))

    def accesses(self) -> list[Access]:
        places = [(each, False) for each in leaves(self._given)] + [(each, True) for each in self._results]
        return [
            Access(block, each.address, each.address + each.size, writes, each.is_dense)
            for each, writes in places
            if isinstance(each, Place) and each.size and (block := Machine.current.memory.find(each.address))
        ]

    def run(self, context: Context) -> None:
        try:
            with plain_dispatch(self._seed):
                values = leaves(compute(self._kernel, *each_leaf(on_cpu, self._given)))
                for place, value in zip(self._results, values, strict=True):
                    if isinstance(place, Place) and place.size:
                        self._store(value, place.on_cpu())
        except (IndexError, RuntimeError, TypeError, ValueError) as error:
            if isinstance(error, Unmodelled):
                raise
            reason = str(error).partition("\n")[0]
            if isinstance(error, IndexError) or _IS_AN_ASSERTION(reason) or "assert" in self._name:
                raise DeviceFault(ASSERT, f"{self._name}: {reason}") from None
            raise Unmodelled(f"The simulator does not model this {self._name} ({reason}). Run this on a GPU.") from None
        if self._seed is not None:
            self._seed += 1  # Each launch of a graph gives other numbers.

    def _store(self, value: Any, target: Any) -> None:
        if value is None or value.numel() != target.numel():
            raise ValueError("its results have other shapes on the CPU")
        if value.data_ptr() != target.data_ptr():
            target.copy_(value.reshape(target.shape))
