"""PyTorch. Its wheel has no PTX, so its CUDA operators run hollow, and its CPU kernels supply the numbers.

operators.py  what takes the place of each CUDA kernel
work.py       a CPU kernel as work in a stream
cpu_forms.py  the operators that PyTorch has only for CUDA
"""

import ctypes
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from cuda.pathfinder import DynamicLibNotFoundError, load_nvidia_dynamic_lib

from faultcuda._intercept.native.library import RUNTIME_STAND_IN
from faultcuda._isolation import is_own_fork


def simulate(torch: Any, note: Callable[[str], None]) -> None:
    """`note` is told of each operator that is not modelled."""
    from .operators import replace_kernels

    replace_kernels(note)
    # With these off, convolution and attention are made of operators that have CPU kernels.
    torch.backends.cudnn.enabled = False
    for kind in "flash", "mem_efficient", "cudnn":
        getattr(torch.backends.cuda, f"enable_{kind}_sdp")(False)
    _prepare_compiler()
    _survive_own_forks(torch)


def _prepare_compiler() -> None:
    """Some operators compile their kernels. PyTorch preloads NVRTC's other half only if it sees NVIDIA's runtime."""
    with suppress(DynamicLibNotFoundError):
        for builtins in Path(load_nvidia_dynamic_lib("nvrtc").abs_path or "").parent.glob("libnvrtc-builtins.so.*.*"):
            ctypes.CDLL(str(builtins))


def _survive_own_forks(torch: Any) -> None:
    """A fork has neither OpenMP's threads nor autograd's, and PyTorch would refuse CUDA in it."""
    run_backward, runtime = torch.autograd._engine_run_backward, ctypes.CDLL(str(RUNTIME_STAND_IN))

    def in_this_thread(*arguments: Any, **keywords: Any) -> Any:
        with torch.autograd.set_multithreading_enabled(False):
            return run_backward(*arguments, **keywords)

    torch.autograd._engine_run_backward = in_this_thread
    torch.set_num_threads(1)
    runtime.faultcuda_hide_own_forks_from(b"libtorch_")
    os.register_at_fork(before=lambda: runtime.faultcuda_announce_fork(is_own_fork()))
