"""Functions, files and lines for the addresses in a binary. pyelftools is imported when the first one is asked for."""

import ctypes
import os
import re
import threading
from collections.abc import Iterable
from functools import cache, lru_cache
from shutil import which
from typing import TYPE_CHECKING, NamedTuple

from . import addr2line

if TYPE_CHECKING:
    from .elf import Binary

# pyelftools reads through a position in a stream, which two threads must not share.
_reading = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_reading.acquire, after_in_parent=_reading.release, after_in_child=_reading.release)


class SourceLine(NamedTuple):
    function: str
    path: str = ""
    number: int = 0


@cache
def demangle(name: bytes) -> str:
    if not name.startswith(b"_Z"):
        return name.decode(errors="replace")
    library = ctypes.CDLL("libstdc++.so.6")
    function = library["__cxa_demangle"]
    function.restype = ctypes.c_void_p
    plain = function(name, None, None, None)
    text = ctypes.string_at(plain) if plain else name
    library.free(ctypes.c_void_p(plain))
    return text.decode(errors="replace")


def look_up(path: str, addresses: Iterable[int]) -> dict[int, list[SourceLine]]:
    """Return the lines of at least these addresses: one for each function that was inlined there, innermost first.

    Without debug information there is one, which names only the function. Without a symbol, its name is the address.
    """
    with _reading:
        try:
            binary, known = _open(path, os.stat(path).st_mtime_ns)
        except (OSError, ValueError):  # It is gone, or is no ELF file.
            return {address: [SourceLine(hex(address))] for address in addresses}
        if new := set(addresses).difference(known):
            lines = _read_lines(binary, new) if binary.has_lines and which("addr2line") else {}
            for address in new:
                # addr2line takes seconds over a framework's symbols, and names a neighbour where there is none.
                known[address] = lines.get(address) or [
                    SourceLine(_readable(binary.function_at(address)) or hex(address))
                ]
        return known


@lru_cache(maxsize=128)
def _open(path: str, modified: int) -> "tuple[Binary, dict[int, list[SourceLine]]]":
    """Return the binary, and the lines that have been read from it."""
    from .elf import Binary

    return Binary(path), {}


def _read_lines(binary: "Binary", addresses: set[int]) -> dict[int, list[SourceLine]]:
    """Ask binutils. pyelftools decodes the lines and inlined calls of a C++ unit 20 to 50 times as slowly."""
    question = "".join(f"{address:#x}\n" for address in addresses).encode()
    parts = re.split(rb"^(0x[0-9a-f]+)\n", addr2line.ask(binary.path, question), flags=re.MULTILINE)
    return {
        address: [
            SourceLine(_readable(function), _source_path(binary, address, file), int(number))
            for function, file, number in re.findall(rb"^(.*)\n(.*):([1-9]\d*)(?: \(.*\))?$", text, re.MULTILINE)
        ]
        for address, text in zip((int(each, 16) for each in parts[1::2]), parts[2::2], strict=True)
    }


def _source_path(binary: "Binary", address: int, file: bytes) -> str:
    """addr2line, up to 2.42 at least, can name a unit's file 0 for its file 1. Under nvcc file 0 is a temporary."""
    if b".cudafe1." in file:
        file = dict(binary.first_two_files(address)).get(file, file)
    return os.path.normpath(os.fsdecode(file))


def _readable(symbol: bytes) -> str:
    return demangle(symbol.partition(b".")[0])  # Without `.cold` and the like.
