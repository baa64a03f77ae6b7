"""A CUDA call, and where it came from."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import takewhile
from os.path import basename
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

from faultcuda._catalog import (
    KINDS,
    REDIRECTED,
    Effect,
    Library,
    describe,
    library_in_file,
    redirected_library_of,
    unversioned,
)

from .names import plain_name, short_name

_LIBRARY_PREFIXES = tuple(REDIRECTED)


class Frame(NamedTuple):
    path: str
    """The source file, or a native frame's binary if it has no debug information."""
    line: int
    """0 if unknown."""
    function: str
    """Qualified, and demangled."""
    module: str = ""
    """The Python module, or the file name of a native frame's binary."""
    vendor: bool = False
    """Whether it is passed over as a site: it belongs to CUDA or a dependency, or is a generic wrapper."""

    @property
    def is_in_library(self) -> bool:
        """Whether it is native code in a shared library."""
        return bool(re.search(r"\.so(\.\d+)*$", self.module))

    @property
    def is_destructor(self) -> bool:
        return bool(re.search(r"~\w|\.__de(l|alloc)__$", self.function))

    @property
    def untyped(self) -> "Frame":
        """The same for each instantiation of a C++ template."""
        return (
            self._replace(function=plain_name(self.function))
            if self.line and "<" in self.function[1:] and not self.path.endswith(".py")
            else self
        )

    def location(self, root: Path) -> str:
        """`lib.py:80`, relative to `root` where it lies below it."""
        path = Path(self.path)
        shown = str(path.relative_to(root) if path.is_relative_to(root) else path)
        return f"{shown}:{self.line}" if self.line else f"{shown}:{short_name(self.function)}".removesuffix(":")

    def describe(self, root: Path) -> str:
        """Return `lib.py:80 in load`. A frame with no line has its function in its location already."""
        return self.location(root) + (f" in {short_name(self.function)}" if self.line and self.function else "")


Stack = tuple[Frame, ...]
"""Innermost frame first, without those of the standard library and the test runner."""


def id_of_stack(function: str, frames: Iterable[tuple[Any, ...]]) -> str:
    """Return what `stack=` names. Each frame begins with its path, its line or address, and its function."""
    text = ascii([function, *((basename(frame[0]), frame[1], frame[2]) for frame in frames)])
    return f"{crc32(text.encode()):08x}"


def user_frames(stack: Stack) -> Stack:
    """The frames that the user can edit, or all if there is none."""
    return tuple(frame for frame in stack if not frame.vendor) or stack


@dataclass(frozen=True)
class Call:
    function: str
    family: str | None
    stack: Stack
    stack_id: str
    """Names the function and its stack in a spec's `stack=`. It is the same in every run of the same code."""
    resource: str = ""
    """The kind of resource that it acquires or releases."""
    handle: int = 0
    size: int = 0
    kernel: str = ""
    thread: str = ""
    error: str = ""
    """The name of the error that it returned, if any."""
    test: int = 0
    """In a single run of a C++ suite, the number of the test that made it."""

    @property
    def site(self) -> Frame | None:
        """The user's line that made the call."""
        return next(iter(user_frames(self.stack)), None)

    @property
    def short_kernel(self) -> str:
        """Its kernel's name, cut to fit a line."""
        return short_name(self.kernel)

    @property
    def vendor_library(self) -> str:
        """NVIDIA's or a framework's library, if that made the call with no native code of the user's above it."""
        native = list(takewhile(lambda frame: frame.is_in_library, self.stack))
        return native[0].module if native and all(frame.vendor for frame in native) else ""

    @property
    def library(self) -> Library | None:
        """cuBLAS or the like, if its function is one of theirs."""
        return redirected_library_of(self.function)

    @property
    def is_inside_library(self) -> bool:
        """Whether cuBLAS or the like made it, for its own work."""
        caller = next((frame for frame in self.stack if not frame.module.startswith("libcudart")), None)
        return bool(caller and library_in_file(caller.module)) or self.static_entry is not None

    @property
    def static_entry(self) -> "Call | None":
        """The call to a statically linked library that it was made for. No shim sees that one."""
        for index in reversed(range(0 if self.library else len(self.stack))):
            frame = self.stack[index]
            is_candidate = frame.function.startswith(_LIBRARY_PREFIXES) and not frame.line
            if is_candidate and not library_in_file(frame.module) and redirected_library_of(frame.function):
                name = unversioned(frame.function)
                return replace(self, function=name, family=describe(name).family, stack=self.stack[index + 1 :])
        return None

    @property
    def ends_group(self) -> bool:
        return Effect.ends_group in describe(self.function).effects

    @property
    def is_lasting(self) -> bool:
        """Whether it acquires something that programs keep until they exit: a module, a library or a context."""
        return self.resource in KINDS and KINDS[self.resource].lasting

    @property
    def is_release(self) -> bool:
        """Whether its function releases something, even if this call was given a null handle."""
        return describe(self.function).family == "destroy"

    @property
    def can_do_work(self) -> bool:
        """Whether it is more than cleaning up: no release, no wait and no look at an error."""
        function = describe(self.function)
        return function.can_fail and function.family not in ("destroy", "sync") and not self.switches_context

    @property
    def reads_last_error(self) -> bool:
        return Effect.reads_last_error in describe(self.function).effects

    @property
    def switches_context(self) -> bool:
        return Effect.switches_context in describe(self.function).effects
