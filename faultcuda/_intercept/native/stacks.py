"""The frames that C recorded as records: which to leave out, and which are CUDA's, a framework's or the user's."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from itertools import takewhile
from os.path import basename
from pathlib import Path
from typing import NamedTuple

from faultcuda._catalog import REDIRECTED, library_in_file
from faultcuda._catalog.signatures import MAJOR_VERSIONS, prototype
from faultcuda._records import Frame, Stack, id_of_stack
from faultcuda._records.python_frames import is_harness, is_vendor_package, make_stack

from .library import DRIVER_LINK, FRAMEWORK_BINARIES, STAND_IN
from .symbols import SourceLine, look_up

_SYSTEM = re.compile(
    r"(ld|libc|libdl|libpthread|libstdc\+\+|libc\+\+\w*|libgcc_s|libffi|lib[at]san)[-.]|(lib)?python\d"
)
_NVIDIA = re.compile(
    r"lib(cuda|cudart)\.|lib(cufile|cupti|cutensor|npp|nvidia|nvJitLink|nvjpeg|nvshmem|nvvm)|"
    + "|".join(stem for library in REDIRECTED.values() for stem in library.file_stems)
)
_FRAMEWORK = re.compile("|".join([*FRAMEWORK_BINARIES.values(), "/(jax_plugins|jaxlib)/"]))
_OWNED_BY_CUPY_USERS = re.compile(r"/cupy(_backends/cuda/(api|libs)/\w+|/cuda/(stream|graph|texture))\.[^/]*$")
RUNTIME_FUNCTION = re.compile(r"(__)?cuda[A-Z]\w*$|libcudart_static|_*cudart|cuos[A-Z]")
# The static runtime, nvcc's launch stubs, and the templates of C++'s and CUDA's own headers.
_VENDOR_FUNCTION = re.compile(
    rf"{RUNTIME_FUNCTION.pattern}|([\w:*& ]+ )?(__\w*device_stub_|(std|thrust|cub|__gnu_cxx)::)"
)
# Without debug information, only their names tell the C++ overloads in cuda_runtime.h from a project's functions.
_OVERLOAD = re.compile(r"(?:cudaError )?((?:__)?cuda[A-Z]\w*)[<(]")
_ONLY_IN_HEADERS = ("__cuda", "cudaLaunchKernelEx", "cudaOccupancyMaxPotentialBlockSize")


class RawFrame(NamedTuple):
    path: str
    place: int
    """The line, or the address in a binary."""
    function: str
    """Empty in a binary."""

    @classmethod
    @lru_cache(maxsize=4096)
    def decode(cls, path: bytes, place: int, function: bytes) -> "RawFrame":
        if function:
            return cls(path.decode("unicode_escape"), place, function.decode("unicode_escape"))
        return cls(os.fsdecode(path), place, "")


def stack_id(function: str, frames: Iterable[RawFrame]) -> str:
    """It depends neither on where a binary was loaded, nor on how the interpreter and the test runner got here."""
    return id_of_stack(function, _kept(frames))


def read_symbols(frames: Iterable[RawFrame]) -> dict[str, dict[int, list[SourceLine]]]:
    """Return the lines in each binary. Reading its debug information is slow, so ask for many frames at once."""
    addresses = defaultdict(list)
    for frame in _kept(frames):
        if not frame.function:
            addresses[frame.path].append(frame.place)
    return {path: look_up(path, places) for path, places in addresses.items()}


def describe_stack(frames: Sequence[RawFrame]) -> Stack:
    lines = read_symbols(frames)
    stack: list[Frame] = []
    for path, place, function in _kept(frames):
        if function:
            stack += make_stack([(path, place, function, _module(path))])
        else:
            stack += (_native_frame(path, line) for line in lines[path][place] if line.function != "_start")
    return _hide_kernel(stack)


def shortened(stack: Stack) -> Stack:
    """Drop most of the dozens of frames inside a framework's binaries.

    What stays is the innermost two, those where it was entered, the innermost of each binary, and destructors.
    """
    is_inside = [frame.vendor and not frame.path.endswith(".py") for frame in stack] + [False]
    return tuple(
        frame
        for i, frame in enumerate(stack)
        if i < 2
        or not (is_inside[i] and is_inside[i + 1])
        or frame.module != stack[i - 1].module
        or frame.is_destructor
    )


def is_vendor_path(path: str) -> bool:
    """Return whether a file is NVIDIA's, a framework's or a header of the system, wherever it is installed."""
    if path.endswith((".py", ".pyx", ".pxi")):
        return is_vendor_package(path)
    is_named_so = is_nvidia_library(path) or bool(_FRAMEWORK.search(f"/{basename(path)}"))
    return is_named_so or is_vendor_package(path) or _is_vendor_source(path)


def is_nvidia_library(path: str) -> bool:
    return bool(_NVIDIA.match(basename(path)))


def is_system_library(path: str) -> bool:
    """Return whether it is the loader, Python, or a library that comes with the compiler."""
    return bool(_SYSTEM.match(basename(path)))


def is_pooled(frames: Iterable[RawFrame]) -> bool:
    """Whether the call is a framework's or a library's own business: a pool's block, a handle or a workspace."""
    binaries = [frame.path for frame in _kept(frames) if not frame.function and "/libcudart." not in frame.path]
    if binaries and library_in_file(basename(binaries[0])):
        return True
    caller = next((path for path in binaries if not _NVIDIA.match(basename(path))), "")
    return bool(_FRAMEWORK.search(caller)) and not all(map(_OWNED_BY_CUPY_USERS.search, binaries))


def _kept(frames: Iterable[RawFrame]) -> list[RawFrame]:
    return [frame for frame in frames if not _is_left_out(frame.path, bool(frame.function))]


@cache
def _is_left_out(path: str, is_python: bool) -> bool:
    # A link whose folder has gone keeps its own name.
    is_ours = is_harness(path) or basename(path) in ("<shim>", STAND_IN.name, DRIVER_LINK)
    return is_ours or not (is_python or (path and not is_system_library(path)))


@cache
def _native_frame(binary: str, line: SourceLine) -> Frame:
    vendor = _is_vendor_binary(binary) or _is_vendor_source(line.path) or _is_vendor_function(line.function)
    return Frame(line.path or binary, line.number, line.function, basename(binary), vendor)


def _is_vendor_function(name: str) -> bool:
    overload = _OVERLOAD.match(name)
    is_in_header = overload and (overload[1].startswith(_ONLY_IN_HEADERS) or prototype(overload[1], MAJOR_VERSIONS[0]))
    return bool(is_in_header or _VENDOR_FUNCTION.match(name))


def _hide_kernel(stack: list[Frame]) -> Stack:
    """nvcc gives a kernel a host function of its name, which calls the launch stub. The launch is in its caller."""
    first = len(list(takewhile(lambda frame: frame.vendor, stack)))
    stubs = [stub for frame in stack[:first] for stub in re.findall(r"device_stub_(\w+)", frame.function)]
    name = re.search(r"(\w+)(<.*>)?(\(|$)", stack[first].function) if stubs and stack[first:] else None
    if name and any(stub == name[1] or f"{len(name[1])}{name[1]}" in stub for stub in stubs):
        stack[first] = stack[first]._replace(vendor=True)
    return tuple(stack)


@cache
def _is_vendor_binary(path: str) -> bool:
    return bool(_NVIDIA.match(basename(path)) or _FRAMEWORK.search(path)) or is_vendor_package(path)


@cache
def _is_vendor_source(path: str) -> bool:
    in_toolkit = any(os.path.exists(folder / "cuda_runtime.h") for folder in Path(path).parents)
    return in_toolkit or path.startswith("/usr/include/") or path.endswith(".stub.c") or "/torch/include/" in path


@cache
def _module(path: str) -> str:
    """A frame's globals cannot be read without the GIL, so the module's name comes from its path."""
    file = Path(path)
    package = _module(str(file.parent)) if file.name and os.path.exists(file.with_name("__init__.py")) else ""
    return ".".join(part for part in (package, file.stem) if part not in ("", "__init__"))
