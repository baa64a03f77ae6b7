"""The allocators of PyTorch, CuPy and Numba. A warm pool makes no CUDA call, and hides what leaks inside it."""

import ctypes
import os
import sys
from contextlib import suppress
from typing import Any

from faultcuda.plugin import hookimpl


@hookimpl
def faultcuda_empty_pools() -> dict[str, int]:
    """It imports no framework, and does not start CUDA in one."""
    in_use = {}
    if (torch := sys.modules.get("torch")) and hasattr(torch, "cuda") and torch.cuda.is_initialized():
        with suppress(RuntimeError):  # CUDA failed as it started, so there is no pool to ask.
            in_use["PyTorch"] = _empty_torch(torch)
    if hasattr(cupy := sys.modules.get("cupy"), "get_default_memory_pool") and _has_context():
        with suppress(RuntimeError, IndexError):  # Its pool knows only the devices that there were at its first use.
            in_use["CuPy"] = _empty_cupy(cupy)
    if hasattr(numba := sys.modules.get("numba.cuda.cudadrv.driver"), "driver"):
        _empty_numba(numba)
    return in_use


def _empty_torch(torch: Any) -> int:
    with suppress(RuntimeError):  # The device is broken, or a capture is open.
        # cuBLAS's workspaces count as bytes in use. But a captured graph, which has its own pool, points into them.
        segments = torch.cuda.memory_snapshot() if torch.cuda.get_allocator_backend() == "native" else ()
        if not any(any(segment["segment_pool_id"]) for segment in segments):
            torch._C._cuda_clearCublasWorkspaces()
        if not torch.cuda.is_current_stream_capturing():
            torch.cuda.empty_cache()
            getattr(torch._C, "_host_emptyCache", int)()
    return sum(torch.cuda.memory_allocated(device) for device in range(torch.cuda.device_count()))


def _empty_cupy(cupy: Any) -> int:
    pool = cupy.get_default_memory_pool()
    with suppress(RuntimeError):
        if not cupy.cuda.get_current_stream().is_capturing():
            cupy.fft.config.get_plan_cache().clear()  # Each plan holds a work area.
            pool.free_all_blocks()
            cupy.get_default_pinned_memory_pool().free_all_blocks()
    return int(pool.used_bytes())


def _empty_numba(numba: Any) -> None:
    """It has no pool, but its releases wait in queues."""
    contexts = (device.primary_context for device in list(numba.driver.devices.values()))
    for holder in (each for context in contexts if context is not None for each in (context, context.memory_manager)):
        if queue := getattr(holder, "deallocations", None):
            with suppress(Exception):  # The device is broken, and Numba's errors share no other base.
                queue.clear()


def _has_context() -> bool:
    context = ctypes.c_void_p()
    with suppress(OSError):
        ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD).cuCtxGetCurrent(ctypes.byref(context))
    return bool(context)
