"""Compiles the kernels and gets them onto the device."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from cuda.bindings import runtime

from faultcuda import raii

THREADS = 256

_FOLDER = Path(__file__).parent
# Fusing would round differently from NumPy.
_OPTIONS = ["-std=c++17", f"-I{_FOLDER}", f"-DMAX_THREADS={THREADS}", "--fmad=false"]


def instantiate(filename: str, template: str, *types: str) -> raii.Kernel:
    """Each instantiation is compiled on first use, and stays loaded on each device that used it."""
    device = raii.check(runtime.cudaGetDevice(), "find the current device")
    return _load(device, filename, f"{template}<{', '.join(types)}>")


@cache
def _load(device: int, filename: str, name: str) -> raii.Kernel:
    source = (_FOLDER / filename).read_text(encoding="utf-8")
    return raii.Module(source, [name], options=_OPTIONS, filename=filename).kernel(name)


def blocks_for(count: int) -> int:
    return -(-count // THREADS)


@contextmanager
def launcher(encoder: raii.CommandEncoder | None) -> Iterator[Callable[..., None]]:
    """Give the function to launch with. After the block, a download sees the results."""
    if encoder is None:
        yield raii.launch
    else:
        yield encoder.launch
        encoder.synchronize()
