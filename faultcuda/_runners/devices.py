"""Choosing a GPU or the simulator, and putting the shims in front of it."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from faultcuda._catalog import bindings
from faultcuda._errors import UsageError
from faultcuda._faults import Condition
from faultcuda._intercept import native as native_shim
from faultcuda._intercept.native import RawFrame, describe_stack, matcher
from faultcuda._intercept.native.library import load_bridge
from faultcuda._intercept.python import Device, Shim, install, installed
from faultcuda._intercept.python.log import Log
from faultcuda._options import Options
from faultcuda._options.values import read_as, read_device
from faultcuda._records import Hazard, Run

DEVICE_VARIABLE = "FAULTCUDA_DEVICE"
"""What `auto` stands for. It is how `inject` outside pytest is given a device."""

# In a process of its own, because a program must find CUDA uninitialized.
_PROBE = """
import ctypes
try:
    cuda = ctypes.CDLL("libcuda.so.1")
except OSError:
    raise SystemExit("there is no NVIDIA driver (libcuda.so.1)")
number, name = ctypes.c_int(), ctypes.create_string_buffer(256)
if status := cuda.cuInit(0) or cuda.cuDeviceGetName(name, 256, 0) or cuda.cuDriverGetVersion(ctypes.byref(number)):
    raise SystemExit(f"the NVIDIA driver found no usable GPU (CUDA error {status})")
print(number.value, name.value.decode())
"""


class Gpu(NamedTuple):
    name: str
    cuda: tuple[int, int]
    """The newest version that its driver supports."""


def find_gpu() -> Gpu | str:
    """The first GPU, or why there is none."""
    probe = subprocess.run([sys.executable, "-I", "-S", "-c", _PROBE], capture_output=True, text=True)
    if probe.returncode:
        return probe.stderr.strip().rpartition("\n")[2] or "the NVIDIA driver crashed"
    version, _, name = probe.stdout.strip().partition(" ")
    return Gpu(name, (int(version) // 1000, int(version) % 1000 // 10))


def choose_device(wanted: str) -> str:
    if shim := installed():
        if wanted not in ("auto", shim.device.name):
            raise UsageError(
                f"this process already runs on the device {shim.device.name!r}. Ask for that, or for auto."
            )
        return shim.device.name
    if wanted == "auto":
        wanted = os.environ.get(DEVICE_VARIABLE, "").strip().lower() or wanted
        wanted = read_as(DEVICE_VARIABLE, wanted, read_device)
    if wanted == "sim":
        return wanted
    gpu = find_gpu()
    if wanted == "gpu" and isinstance(gpu, str):
        raise UsageError(f"device=gpu, but {gpu}. Use the device sim or auto, or see `faultcuda doctor`.")
    return "gpu" if isinstance(gpu, Gpu) else "sim"


def activate(options: Options, device: str, folder: Path | None = None) -> Shim:
    """Install the shims, once. `folder` is where the native one leaves its trace for a parent process."""
    imported_before = "cuda.bindings.driver" in sys.modules
    bindings.modules()
    # Under `faultcuda run`, that import has just installed them.
    if shim := installed():
        return shim
    if device == "sim":
        return _simulate(options, folder, imported_before)
    return install(Device("gpu", lambda name, bare: bare), native_shim.attach(device, folder), imported_before)


def start_simulator(options: Options, host: Any = None) -> None:
    from faultcuda import _sim

    hardware: dict[str, Any] = {
        "memory": options.sim_memory,
        "capability": options.sim_capability,
        "devices": options.sim_devices,
    }
    _sim.start(host=host, **{name: value for name, value in hardware.items() if value})


def _simulate(options: Options, folder: Path | None, imported_before: bool) -> Shim:
    from faultcuda import _sim
    from faultcuda._sim.c.embedded import embed
    from faultcuda._sim.conditions import CONDITIONS

    start_simulator(options)
    nvrtc = vars(import_module("cuda.bindings.nvrtc"))
    native = native_shim.attach("sim", folder)
    nvrtc["nvrtcGetCUBIN"] = _sim.recording_ptx(nvrtc["nvrtcGetCUBIN"], native.quietly if native else lambda bare: bare)
    shim = install(Device("sim", _sim.stand_in, _sim.faults, _sim.recover), native, imported_before)
    shim.conditions |= dict.fromkeys(CONDITIONS, partial(_imposing, shim))
    if bridge := load_bridge():
        embed(bridge, shim.note_unmodelled)
        os.register_at_fork(before=matcher.address)  # Or each trial would start one of its own.
    return shim


def describe_hazard(description: str, places: list[list[RawFrame]], is_certain: bool) -> Hazard:
    stacks = (describe_stack([*map(RawFrame._make, frames)]) for frames in places)
    return Hazard(description, tuple(stacks), is_certain)


@contextmanager
def _imposing(shim: Shim, condition: Condition, log: Log) -> Iterator[None]:
    from faultcuda._sim.conditions import CONDITIONS

    def note(description: str, places: list[list[RawFrame]], is_certain: bool) -> None:
        log.note(Run(hazards=[describe_hazard(description, places, is_certain)]))

    try:
        with CONDITIONS[condition.name](note):
            yield
    finally:
        shim.thread.context = None  # It may have been a context of the device that is gone.
