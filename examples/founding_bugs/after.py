"""The same library with the four fixes."""

import threading

import numpy as np
from common import kernel

import faultcuda_kernels
from faultcuda.raii import DeviceBuffer, Stream, launch

per_thread = threading.local()


def default_stream():
    """Fix 1: the destructor of this Stream ignores the status, while its reset() still checks it."""
    if not hasattr(per_thread, "stream"):
        per_thread.stream = Stream()
    return per_thread.stream


def arange(count):
    """Fix 2: the launch is checked, without synchronizing, and its error names the kernel and this line."""
    with DeviceBuffer.from_array(np.zeros(count, np.int32)) as out:
        launch(kernel("iota"), 1, count, out)
        return out.download()


def gather(source, indices, stride=1):
    """Fix 3: each temporary is scoped."""
    with (
        DeviceBuffer.from_array(source) as on_source,
        DeviceBuffer.from_array(indices) as on_indices,
        DeviceBuffer.from_array(np.int32(stride)) as on_stride,
        DeviceBuffer(len(indices), np.float32) as out,
    ):
        launch(kernel("gather"), 1, len(indices), out, on_source, on_indices, on_stride)
        return out.download()


def solve(a, b):
    """Fix 4: the handle and the workspace are scoped. kernels/_solvers.py has the code."""
    return faultcuda_kernels.solve(a, b)
