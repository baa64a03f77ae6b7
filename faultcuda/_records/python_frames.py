"""Python's frames as records. Nothing here keeps a frame alive, since that would delay the user's destructors."""

import os
from collections.abc import Iterable
from functools import cache
from traceback import walk_tb
from types import FrameType

from . import Frame, Raised, Stack

_MAX_MESSAGE = 2000
_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_HERE = _PACKAGE + os.sep
_OWNERS = _HERE + "raii"
_IN_CHECKOUT = os.path.dirname(_PACKAGE) == os.getcwd()
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_RUNNERS = {"_pytest", "pytest", "pluggy", "pytest_asyncio", "xdist", "execnet", "hypothesis", "coverage"}
_VENDORS = {
    "cuda",
    "cupy",
    "cupyx",
    "cupy_backends",
    "jax",
    "jaxlib",
    "numba",
    "numba_cuda",
    "numpy",
    "nvidia",
    "torch",
}


@cache
def _package(path: str) -> str:
    """The installed package that a file belongs to, if any. Cython's tracebacks name files from their package on."""
    if path.endswith((".pyx", ".pxi", ".pxd")) and not os.path.isabs(path):
        return path.partition("/")[0]
    return path.rpartition("-packages" + os.sep)[2].partition(os.sep)[0] if "-packages" + os.sep in path else ""


@cache
def is_harness(path: str) -> bool:
    """Whether the file is the test runner's, faultcuda's or the standard library's. The owners are a subject."""
    if path.startswith(_HERE):
        return not path.startswith(_OWNERS)
    if package := _package(path):
        return package in _RUNNERS
    is_copied = "/_pytest/" in path  # pytest-xdist sends it to a remote worker.
    return path.startswith((_STANDARD_LIBRARY, "<frozen ")) or os.path.basename(path) in _RUNNERS or is_copied


@cache
def is_vendor_package(path: str) -> bool:
    """The owners are the user's code only in faultcuda's own checkout."""
    return _package(path).removesuffix(".libs") in _VENDORS or (path.startswith(_OWNERS) and not _IN_CHECKOUT)


def make_stack(frames: Iterable[tuple[str, int, str, str]]) -> Stack:
    """From (path, line, function, module), innermost first."""
    return tuple(Frame(*frame, is_vendor_package(frame[0])) for frame in frames if not is_harness(frame[0]))


def stack_of(frames: Iterable[tuple[FrameType, int]]) -> Stack:
    return make_stack(
        (frame.f_code.co_filename, line or 0, frame.f_code.co_qualname, frame.f_globals.get("__name__") or "")
        for frame, line in frames
    )


def type_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def record_exception(error: BaseException) -> Raised:
    try:
        message = str(error)[:_MAX_MESSAGE]
    except Exception:
        message = "(its str() failed)"
    stack = stack_of(walk_tb(error.__traceback__))[::-1]
    chained = error.__cause__ is not None or error.__context__ is not None
    return Raised(tuple(map(type_name, type(error).__mro__)), message, stack, chained)
