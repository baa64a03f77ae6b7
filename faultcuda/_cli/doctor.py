"""`faultcuda doctor`: what works on this machine, and the cure for what does not."""

import os
import platform
import subprocess
import sys
from collections.abc import Iterator
from enum import StrEnum, auto
from importlib import import_module
from importlib.metadata import entry_points, version
from typing import NamedTuple

from faultcuda._errors import UsageError, require_linux

_SELF_TEST = """
import numpy
from faultcuda import inject
from cuda.bindings import runtime
from faultcuda.raii import DeviceBuffer, Module, check, launch
with inject(malloc="oom"):
    assert [int(runtime.cudaMalloc(8)[0]) for _ in range(2)] == [2, 0], "allocations gave other answers"
source = 'extern "C" __global__ void square(int *out) { out[threadIdx.x] = threadIdx.x * threadIdx.x; }'
squares = numpy.zeros(8, "int32")
with Module(source) as module, DeviceBuffer(squares.nbytes) as out:
    launch(module.kernel("square"), 1, len(squares), out)
    to_host = runtime.cudaMemcpyKind.cudaMemcpyDeviceToHost
    check(runtime.cudaMemcpy(squares, out.handle, squares.nbytes, to_host), "copy the result")
assert list(squares) == [i * i for i in range(8)], "a kernel gave the wrong result"
"""
_NATIVE_REACH = {"gpu": "C++, PyTorch, CuPy, JAX and cuda.core", "sim": "C++ and cuda.core"}


class State(StrEnum):
    OK = auto()
    NOTE = auto()
    """Something is unavailable, and the rest works."""
    PROBLEM = auto()


class Diagnosis(NamedTuple):
    state: State
    part: str
    text: str


def doctor() -> int:
    lines = list(_examine())
    for line in lines:
        print(f"{line.state:<8} {line.part:<14} {line.text}")
    return int(any(line.state == State.PROBLEM for line in lines))


def _examine() -> Iterator[Diagnosis]:
    yield Diagnosis(State.OK, "faultcuda", f"{version('faultcuda')} on Python {platform.python_version()}")
    if any(each.name == "faultcuda" for each in entry_points(group="pytest11")):
        yield Diagnosis(State.OK, "pytest", f"{version('pytest')}; turn the plugin on with `pytest -p faultcuda`")
    try:
        require_linux()
    except UsageError as error:
        yield Diagnosis(State.PROBLEM, "system", str(error))
    else:
        yield from _examine_cuda()


def _examine_cuda() -> Iterator[Diagnosis]:
    from faultcuda._intercept import native as native_shim
    from faultcuda._runners.devices import Gpu, find_gpu

    try:
        nvrtc = import_module("cuda.bindings.nvrtc")
    except ImportError as error:
        yield Diagnosis(
            State.PROBLEM, "cuda-bindings", f"cannot be imported ({error}). Run `pip install cuda-bindings`."
        )
        return
    bindings = version("cuda-bindings")
    yield Diagnosis(State.OK, "cuda-bindings", bindings)
    gpu = find_gpu()
    if isinstance(gpu, Gpu):
        on_gpu = _self_test("gpu", "Python shim")
        yield Diagnosis(
            on_gpu.state, "GPU", f"{gpu.name}, whose driver supports CUDA {_dotted(gpu.cuda)}; device=auto takes it"
        )
    else:
        yield Diagnosis(State.NOTE, "GPU", f"none: {gpu}. device=auto takes the simulator")
    try:
        yield _judge_nvrtc(tuple(nvrtc.nvrtcVersion()[1:]), gpu.cuda if isinstance(gpu, Gpu) else None)
    except RuntimeError:
        package = "nvidia-cuda-nvrtc-cu12" if bindings.startswith("12") else "nvidia-cuda-nvrtc"
        yield Diagnosis(
            State.PROBLEM, "NVRTC", f"not found, so no kernel can be compiled. Run `pip install {package}`."
        )
    yield _self_test("sim", "simulator")
    if isinstance(gpu, Gpu):
        yield on_gpu
    device = "gpu" if isinstance(gpu, Gpu) else "sim"
    problem = native_shim.problem(device) or native_shim.python_frames_problem()
    yield Diagnosis(State.NOTE if problem else State.OK, "native shim", problem or f"reaches {_NATIVE_REACH[device]}")


def _judge_nvrtc(nvrtc: tuple[int, ...], driver: tuple[int, int] | None) -> Diagnosis:
    if driver is None or nvrtc <= driver:
        return Diagnosis(State.OK, "NVRTC", _dotted(nvrtc))
    package = "nvidia-cuda-nvrtc-cu12" if driver < (13, 0) else "nvidia-cuda-nvrtc"
    return Diagnosis(
        State.NOTE,
        "NVRTC",
        f"{_dotted(nvrtc)} is newer than the driver, which will refuse its PTX. Load cubins, update the driver, "
        f"or run `pip install '{package}=={_dotted(driver)}.*'`.",
    )


def _self_test(device: str, part: str) -> Diagnosis:
    from faultcuda._runners.devices import DEVICE_VARIABLE

    environment = os.environ | {DEVICE_VARIABLE: device}
    test = subprocess.run([sys.executable, "-c", _SELF_TEST], env=environment, capture_output=True, text=True)
    if test.returncode:
        cause = test.stderr.strip().rpartition("\n")[2] or f"status {test.returncode}"
        cure = (
            "cuda-bindings and NVRTC suit the driver" if device == "gpu" else "cuda-bindings and NVRTC suit each other"
        )
        return Diagnosis(State.PROBLEM, part, f"the self-test failed ({cause}). Check that {cure}.")
    return Diagnosis(
        State.OK, part, "an injected allocation failure fired, the next allocation worked, and a kernel ran"
    )


def _dotted(numbers: tuple[int, ...]) -> str:
    return ".".join(map(str, numbers))
