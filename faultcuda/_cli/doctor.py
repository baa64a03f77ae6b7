"""`faultcuda doctor`: what works on this machine, and the cure for what does not."""

import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Iterator
from enum import StrEnum, auto
from importlib import import_module
from importlib.metadata import version
from typing import NamedTuple

from faultcuda._errors import UsageError, require_linux

from . import self_tests

_REINSTALL = "Install faultcuda again with pip's --force-reinstall."
_NATIVE_REACH = {"gpu": "C++, PyTorch, CuPy, JAX and cuda.core", "sim": "C++, PyTorch, CuPy and cuda.core"}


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
    device = "gpu" if isinstance(gpu, Gpu) else "sim"
    problem = native_shim.problem(device) or native_shim.python_frames_problem()  # Before NVRTC loads the driver.
    if isinstance(gpu, Gpu):
        on_gpu = _self_test("gpu", "Python shim")
        yield Diagnosis(
            on_gpu.state, "GPU", f"{gpu.name}, whose driver supports CUDA {_dotted(gpu.cuda)}; device=auto takes it"
        )
    else:
        yield Diagnosis(State.NOTE, "GPU", f"none: {gpu}. device=auto takes the simulator")
    try:
        program = nvrtc.nvrtcCreateProgram(b"__global__ void empty() {}", b"doctor.cu", 0, [], [])[1]
        if status := nvrtc.nvrtcCompileProgram(program, 0, [])[0]:
            raise RuntimeError(status)
        yield _judge_nvrtc(tuple(nvrtc.nvrtcVersion()[1:]), gpu.cuda if isinstance(gpu, Gpu) else None)
    except RuntimeError:
        package = "nvidia-cuda-nvrtc-cu12" if bindings.startswith("12") else "nvidia-cuda-nvrtc"
        yield Diagnosis(
            State.PROBLEM, "NVRTC", f"missing or broken, so no kernel can be compiled. Run `pip install {package}`."
        )
    yield _self_test("sim", "simulator")
    if isinstance(gpu, Gpu):
        yield on_gpu
    if problem:
        yield Diagnosis(State.NOTE, "native shim", problem)
    else:
        works = f"reaches {_NATIVE_REACH[device]}: a call from C was failed"
        yield _try(self_tests.NATIVE_SHIM, device, "native shim", works, _REINSTALL)
    works = f"{version('pytest')} swept a test; turn the plugin on with `pytest -p faultcuda`"
    yield _try(self_tests.PYTEST, "sim", "pytest", works, _REINSTALL)
    yield _try(self_tests.CUOBJDUMP, "sim", "cuobjdump", "runs, to read a binary's kernels", _REINSTALL)
    if not shutil.which("addr2line"):
        yield Diagnosis(State.NOTE, "addr2line", "not found, so findings in C++ name no lines. Install binutils.")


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
    works = "an injected allocation failure fired, the next allocation worked, and a kernel ran"
    cure = f"Check that cuda-bindings and NVRTC suit {'the driver' if device == 'gpu' else 'each other'}."
    return _try(self_tests.DEVICE, device, part, works, cure)


def _try(program: str, device: str, part: str, works: str, cure: str) -> Diagnosis:
    from faultcuda._runners.devices import DEVICE_VARIABLE

    environment = os.environ | {DEVICE_VARIABLE: device}
    test = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    if test.returncode:
        cause = test.stderr.strip().rpartition("\n")[2] or f"status {test.returncode}"
        return Diagnosis(State.PROBLEM, part, f"the self-test failed ({cause}). {cure}")
    return Diagnosis(State.OK, part, works)


def _dotted(numbers: tuple[int, ...]) -> str:
    return ".".join(map(str, numbers))
