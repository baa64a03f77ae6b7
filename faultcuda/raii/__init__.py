"""Owners of CUDA resources over plain cuda-python: explicit calls raise, and cleanup never does."""

from ._buffers import DeviceBuffer, PinnedBuffer
from ._encoder import CommandEncoder
from ._graphs import Graph, GraphExec
from ._handle import CudaHandle
from ._launch import LaunchError, launch
from ._modules import Kernel, Module
from ._status import CudaError, check
from ._streams import Event, Stream

__all__ = [
    "CommandEncoder",
    "CudaError",
    "CudaHandle",
    "DeviceBuffer",
    "Event",
    "Graph",
    "GraphExec",
    "Kernel",
    "LaunchError",
    "Module",
    "PinnedBuffer",
    "Stream",
    "check",
    "launch",
]
