"""The simulator of CUDA's runtime and driver APIs.

python/          the front end for cuda.bindings: it only converts arguments and results
c/               the front end for C and C++, and for cuda.core
table.py         which functions are modelled, and the rules that all calls share
cuda12_forms.py  adapts CUDA 12's forms of its functions, for both front ends
api/             CUDA's rules, a module for each part of the API, written once for the runtime and the driver
libraries/       cuBLAS, cuSOLVER, cuFFT, cuRAND and NCCL, which compute with NumPy and SciPy
frameworks/      what PyTorch and CuPy need to run here
model/           the state that they act on
ptx/             the interpreter that runs kernels
targets.py       which devices can run code that was compiled for an architecture
arguments.py     where C puts a call's arguments, for c/ and libraries/
conditions.py    late streams and a second device, for the length of a block
callers.py       the stacks of the lines that a hazard names
host.py          the way back to the caller's memory, threads and functions
"""

import os

from faultcuda._errors import UsageError
from faultcuda._isolation import is_own_fork
from faultcuda._sim import api as api  # fills the table
from faultcuda._sim.host import Host, Thread
from faultcuda._sim.model.hardware import H200_CAPABILITY, H200_MEMORY
from faultcuda._sim.model.images import remember
from faultcuda._sim.model.lock import LOCK
from faultcuda._sim.model.machine import Machine
from faultcuda._sim.python import recording_ptx, stand_in

__all__ = ["faults", "recording_ptx", "recover", "remember", "stand_in", "start"]

MOST_DEVICES = 64
MOST_MEMORY = 1 << 44


def start(
    memory: int = H200_MEMORY, capability: tuple[int, int] = H200_CAPABILITY, devices: int = 1, host: Host | None = None
) -> None:
    """Make the process's simulator, in place of any earlier one. `memory` is that of each device, in bytes."""
    if not 0 < memory <= MOST_MEMORY:
        raise UsageError(f"A simulated device cannot have {memory} bytes of memory. Give it from 1 byte to 16 TiB.")
    if not 0 < devices <= MOST_DEVICES:
        raise UsageError(f"The simulator cannot have {devices} devices. Ask for 1 to {MOST_DEVICES}.")
    major, minor = capability
    if not (5 <= major <= 99 and 0 <= minor <= 9):
        raise UsageError(f"{major}.{minor} is no compute capability. Give one such as 7.5 or 9.0.")
    with LOCK:
        Machine.current = Machine(memory, (major, minor), devices, host or Host())


def faults() -> list[str]:
    """Return what has faulted on the devices so far: the kernel, the thread and the address of each."""
    return list(Machine.current.scheduler.faults)


def recover() -> None:
    Machine.current.recover()


_forking: list[Thread] = []


def _before_fork() -> None:
    LOCK.__enter__()  # so that no call is copied halfway
    _forking[:] = [Machine.current.host.thread()]


def _in_child() -> None:
    machine = Machine.current
    machine.host.forked(_forking[0])
    machine.scheduler.abandon_host_functions()
    if machine.initialized and not is_own_fork():
        machine.initialized, machine.is_inherited = False, True
    LOCK.__exit__()


start()
os.register_at_fork(before=_before_fork, after_in_parent=LOCK.__exit__, after_in_child=_in_child)
