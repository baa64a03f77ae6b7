"""Loading a module and launching its kernels."""

import math
from collections import deque
from collections.abc import Iterator, Mapping
from functools import lru_cache

import numpy as np

from faultcuda._errors import Unmodelled
from faultcuda._sim.ptx.batch import MULTIPROCESSORS, Batch, Launch
from faultcuda._sim.ptx.faults import InvalidPtx
from faultcuda._sim.ptx.instructions import check_opcodes
from faultcuda._sim.ptx.linker import Executable
from faultcuda._sim.ptx.module import Kernel, Module
from faultcuda._sim.ptx.scheduler import Scheduler
from faultcuda._sim.ptx.spaces import WINDOWS, Memory
from faultcuda._sim.ptx.values import U8, Dim3

TIME_LIMIT = 20.0  # seconds of processor time in which no thread of a running batch finishes

_BATCH_THREADS = 1 << 15  # enough to hide Python's overhead, few enough to stay in the processor's cache
_BATCH_BYTES = 128 << 20
_RESIDENT_THREADS = MULTIPROCESSORS * 2048  # how many can wait for each other, as on a GPU
# The larger a module, the less of it is looked at before a launch needs it.
_DECODE_AT_ONCE_BELOW = 8 << 10
_READ_AT_ONCE_BELOW = 256 << 10


def parse(text: str) -> Module:
    """Raises InvalidPtx. In a large module, a fault inside a kernel may only be found by its first launch."""
    module = Module(text)
    if len(text) < _READ_AT_ONCE_BELOW:
        for function in (*module.kernels.values(), *module.functions.values()):
            check_opcodes(function)
    if len(text) < _DECODE_AT_ONCE_BELOW:
        for kernel in module.kernels.values():
            _executable(kernel).decode_all()
    return module


@lru_cache(maxsize=1024)
def _executable(kernel: Kernel) -> Executable:
    return Executable(kernel)


class Program:
    """A module, loaded on one device. `addresses` has an allocation for each of `module.variables`."""

    def __init__(self, module: Module, addresses: Mapping[str, int], memory: Memory) -> None:
        self._module = module
        self._memory = memory
        self._addresses = {name: WINDOWS["code"] + 16 * index for index, name in enumerate(module.functions)}
        self._addresses.update(addresses)
        for name, variable in module.variables.items():
            region = memory.region(addresses[name])
            if region and variable.size:
                data = region[1][addresses[name] - region[0] :][: variable.size]
                initial = np.frombuffer(variable.initial_bytes(self._address_of), U8)
                data[: len(initial)], data[len(initial) :] = initial, 0

    def _address_of(self, name: str) -> int:
        if name in self._module.prototypes or name in self._module.kernels:
            return self._addresses.get(name, WINDOWS["code"] - 16)  # calling it is a fault
        if name not in self._addresses:
            raise InvalidPtx(f"an initial value names {name}, which is not declared")
        return self._addresses[name]

    def launch(
        self,
        kernel: str,
        grid: Dim3,
        block: Dim3,
        shared_bytes: int,
        parameters: bytes,
        *,
        cooperative: bool = False,
        time_limit: float = TIME_LIMIT,
    ) -> None:
        """Run a kernel to its end. Raises KernelFault, Unmodelled or InvalidPtx. printf writes to descriptor 1."""
        code = _executable(self._module.kernels[kernel])
        if code.kernel.cluster not in (None, (1, 1, 1)):
            raise Unmodelled(f"kernel {kernel}: the simulator does not model clusters of blocks")
        parameters = bytes(parameters).ljust(code.kernel.parameter_bytes, b"\0")
        launch = Launch(code, self._addresses, self._memory, (grid, block, shared_bytes), parameters)
        launch.cooperative = cooperative
        with np.errstate(all="ignore"):
            _run(launch, time_limit)


def _run(launch: Launch, time_limit: float) -> None:
    """Batches run one after another, in ascending order. Only when one waits does the next start beside it."""
    code, blocks = launch.code, math.prod(launch.grid)
    block_bytes = code.bytes_per_thread * launch.block_size + code.kernel.shared_bytes + launch.dynamic_shared
    step = max(1, min(_BATCH_THREADS // launch.block_size, _BATCH_BYTES // (block_bytes + 1)))
    waiting: deque[Iterator[bool]] = deque()
    for first in range(0, blocks, step):
        waiting.appendleft(_steps(Batch(launch, first, min(step, blocks - first)), time_limit))
        _advance(waiting)
        while len(waiting) * step * launch.block_size >= _RESIDENT_THREADS:
            _advance(waiting)
    while waiting:
        _advance(waiting)


def _advance(waiting: deque[Iterator[bool]]) -> None:
    batch = waiting.popleft()
    if next(batch, False):
        waiting.append(batch)


def _steps(batch: Batch, time_limit: float) -> Iterator[bool]:
    try:
        for _ in Scheduler(batch, time_limit).run():
            yield True
    finally:
        batch.close()
