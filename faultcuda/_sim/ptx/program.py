"""Loading a module and launching its kernels."""

import math
from collections import deque
from collections.abc import Iterator, Mapping
from functools import lru_cache

import numpy as np

from faultcuda._errors import Unmodelled
from faultcuda._sim.ptx.batch import Batch, LaunchState
from faultcuda._sim.ptx.decoder import DecodedKernel
from faultcuda._sim.ptx.errors import InvalidPtx
from faultcuda._sim.ptx.instructions import check_opcodes
from faultcuda._sim.ptx.module import PtxKernel, PtxModule
from faultcuda._sim.ptx.scheduler import BatchScheduler
from faultcuda._sim.ptx.spaces import WINDOWS, Memory, Space
from faultcuda._sim.ptx.syscalls import SYSCALLS
from faultcuda._sim.ptx.values import U8
from faultcuda._sim.sizes import MAX_CONSTANT_BYTES, MAX_STATIC_SHARED_BYTES, MULTIPROCESSORS, Dim3

TIME_LIMIT = 20.0  # seconds of processor time in which no thread of a running batch finishes

_FIRST_TIME_SLICE, _LATER_TIME_SLICE = (
    0.02,
    0.004,
)  # seconds for which a kernel that waits keeps the simulator to itself
_BATCH_THREADS = 1 << 15  # enough to hide Python's overhead, few enough to stay in the processor's cache
_BATCH_BYTES = 128 << 20
_RESIDENT_THREADS = MULTIPROCESSORS * 2048  # how many can wait for each other, as on a GPU
# The larger a module, the less of it is looked at before a launch needs it.
_DECODE_AT_ONCE_BELOW = 8 << 10
_READ_AT_ONCE_BELOW = 256 << 10


def parse(text: str) -> PtxModule:
    """Return the module in a PTX text. Raises InvalidPtx.

    In a large module, a mistake inside a kernel may only be found by that kernel's first launch.
    """
    module = PtxModule(text)
    if sum(each.size for each in module.variables.values() if each.space == Space.CONST) > MAX_CONSTANT_BYTES:
        raise InvalidPtx(f"the module has more than {MAX_CONSTANT_BYTES} bytes of constant memory")
    if len(text) < _READ_AT_ONCE_BELOW:
        for function in (*module.kernels.values(), *module.functions.values()):
            check_opcodes(function)
        for name, kernel in module.kernels.items():
            if module.target.suffix != "a" and kernel.shared_bytes > MAX_STATIC_SHARED_BYTES:
                raise InvalidPtx(f"{name} has more than {MAX_STATIC_SHARED_BYTES} bytes of static shared memory")
    if len(text) < _DECODE_AT_ONCE_BELOW:
        for kernel in module.kernels.values():
            predecode(kernel)
    return module


def predecode(kernel: PtxKernel) -> None:
    """Decode a kernel and all that it calls now, rather than at its first launch. Raises InvalidPtx."""
    _decoded(kernel).decode_all()


def undefined_functions(module: PtxModule) -> set[str]:
    """Return the functions that a kernel can call, and that neither the module nor CUDA supplies."""
    missing = module.prototypes - module.functions.keys() - module.kernels.keys() - SYSCALLS.keys()
    missing = {name for name in missing if not name.lstrip("_").startswith("cuda")}
    reached = (each for kernel in module.kernels.values() if missing for each in kernel.reachable_functions)
    return {name for each in reached for name in missing & each.body.names_used}


@lru_cache(maxsize=64)  # decoded code is many small objects, which slow every garbage collection
def _decoded(kernel: PtxKernel) -> DecodedKernel:
    return DecodedKernel(kernel)


class Program:
    """A module, loaded on one device. `addresses` has an allocation for each of `module.variables`."""

    def __init__(self, module: PtxModule, addresses: Mapping[str, int], memory: Memory) -> None:
        self._module = module
        self._memory = memory
        self._addresses = {name: WINDOWS[Space.CODE] + 16 * index for index, name in enumerate(module.functions)}
        self._addresses.update(addresses)
        for name, variable in module.variables.items():
            region = memory.region(addresses[name])
            if region and variable.size:
                data = region[1][addresses[name] - region[0] :][: variable.size]
                initial = np.frombuffer(variable.initial_bytes(self._address_of), U8)
                data[: len(initial)], data[len(initial) :] = initial, 0

    def _address_of(self, name: str) -> int:
        if name in self._module.prototypes or name in self._module.kernels:
            return self._addresses.get(name, WINDOWS[Space.CODE] - 16)  # calling it is a fault
        if name not in self._addresses:
            raise InvalidPtx(f"an initial value names {name}, which is not declared")
        return self._addresses[name]

    def start(
        self,
        kernel: str,
        grid: Dim3,
        block: Dim3,
        shared_bytes: int,
        parameters: bytes,
        *,
        cooperative: bool = False,
        time_limit: float = TIME_LIMIT,
    ) -> Iterator[None]:
        """Return an iterator that runs a kernel to its end. It raises KernelFault, Unmodelled or InvalidPtx.

        It yields whenever the kernel seems to wait for the host or for another kernel.
        """
        code = _decoded(self._module.kernels[kernel])
        if code.kernel.cluster not in (None, (1, 1, 1)):
            raise Unmodelled(f"kernel {kernel}: the simulator does not model clusters of blocks")
        parameters = bytes(parameters).ljust(code.kernel.parameter_bytes, b"\0")
        launch = LaunchState(
            code.kernel,
            code.main.symbols.frame_bytes,
            self._addresses,
            self._memory,
            (grid, block, shared_bytes),
            parameters,
        )
        launch.cooperative = cooperative
        pause_at = launch.clock() + _FIRST_TIME_SLICE
        for _ in _run_batches(launch, code, time_limit):
            if launch.clock() > pause_at:
                yield from launch.pause()
                pause_at = launch.clock() + _LATER_TIME_SLICE


def _run_batches(launch: LaunchState, code: DecodedKernel, time_limit: float) -> Iterator[None]:
    """Run the batches one after another, starting the next beside one only when that one waits.

    Yield whenever a batch waits and no other can be started.
    """
    blocks = math.prod(launch.grid)
    block_bytes = code.kernel.bytes_per_thread * launch.block_size + code.kernel.shared_bytes + launch.dynamic_shared
    blocks_per_batch = max(1, min(_BATCH_THREADS // launch.block_size, _BATCH_BYTES // (block_bytes + 1)))
    unfinished: deque[Iterator[None]] = deque()
    for first in range(0, blocks, blocks_per_batch):
        batch = Batch(launch, first, min(blocks_per_batch, blocks - first))
        unfinished.appendleft(BatchScheduler(batch, code.segments, code.main.entry, time_limit).run())
        _advance(unfinished)
        while unfinished and (
            first + blocks_per_batch >= blocks
            or len(unfinished) * blocks_per_batch * launch.block_size >= _RESIDENT_THREADS
        ):
            if _advance(unfinished):
                yield


def _advance(unfinished: deque[Iterator[None]]) -> bool:
    """Run the first batch until it ends or waits, and return whether it waits. If so, it goes to the back."""
    batch = unfinished.popleft()
    with np.errstate(all="ignore"):
        for _ in batch:
            unfinished.append(batch)
            return True
    return False
