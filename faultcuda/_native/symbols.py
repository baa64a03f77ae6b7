"""Functions, files and lines for the addresses in a binary."""

import ctypes
import os
import re
import subprocess
from collections.abc import Iterable
from functools import cache, lru_cache
from shutil import which
from typing import NamedTuple

_SECTION = "u4,u4,u8,u8,u8,u8,u4,u4,u8,u8"
_SYMBOL = [("name", "u4"), ("info", "u1"), ("other", "u1"), ("section", "u2"), ("start", "u8"), ("size", "u8")]
_SYMBOL_TABLES = (2, 11)  # The full one, then the dynamic one.
_FUNCTION = 2


class Line(NamedTuple):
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


def look_up(path: str, addresses: Iterable[int]) -> dict[int, list[Line]]:
    """At least these addresses. Each has a line for each function that was inlined there, innermost first."""
    try:
        binary = _open(path, os.stat(path).st_mtime_ns)
    except (OSError, ValueError):  # It is gone, or is no ELF file.
        return {address: [Line(hex(address))] for address in addresses}
    if new := set(addresses) - binary.lines.keys():
        lines = _read_lines(path, new) if binary.has_lines and which("addr2line") else {}
        binary.lines.update({address: lines.get(address) or [Line(binary.function(address))] for address in new})
    return binary.lines


class _Binary:
    """Its symbol table. addr2line takes seconds over a framework's, and names a neighbour where there is no symbol."""

    def __init__(self, path: str) -> None:
        import mmap

        import numpy as np

        with open(path, "rb") as file:
            self._data = data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        start, _, _, _, _, _, count, names = np.frombuffer(data, "u8,u4,u2,u2,u2,u2,u2,u2", 1, 40)[0].item()
        sections = np.frombuffer(data, _SECTION, count, start).tolist()
        self.has_lines = any(self._text(sections[names][4] + each[0]) == b".debug_line" for each in sections)
        self.lines: dict[int, list[Line]] = {}
        table = next((each for kind in _SYMBOL_TABLES for each in sections if each[1] == kind), (0,) * 10)
        symbols = np.frombuffer(data, _SYMBOL, table[5] // 24, table[4])
        symbols = symbols[(symbols["info"] & 15 == _FUNCTION) & (symbols["size"] > 0)]
        self._symbols = symbols[symbols["start"].argsort()]
        self._starts = self._symbols["start"].astype(np.int64)
        self._names = sections[table[6]][4] if sections else 0

    def function(self, address: int) -> str:
        if index := int(self._starts.searchsorted(address, "right")):
            name, *_, start, size = self._symbols[index - 1].item()
            if address < start + size:
                return demangle(self._text(self._names + name).partition(b".")[0])  # Without `.cold` and the like.
        return hex(address)

    def _text(self, start: int) -> bytes:
        return self._data[start : self._data.find(b"\0", start)]


@lru_cache(maxsize=128)
def _open(path: str, modified: int) -> _Binary:
    return _Binary(path)


def _read_lines(path: str, addresses: set[int]) -> dict[int, list[Line]]:
    answer = subprocess.run(
        ["addr2line", "--addresses", "--functions", "--inlines", "-e", path],
        input="\n".join(map(hex, addresses)).encode(),
        capture_output=True,
        env={**os.environ, "LD_PRELOAD": ""},
    )
    parts = re.split(rb"^(0x[0-9a-f]+)\n", answer.stdout, flags=re.MULTILINE)
    sources = _first_sources(path) if b".cudafe1." in answer.stdout else {}
    return {
        int(address, 16): [
            Line(demangle(function.partition(b".")[0]), _tidy(sources.get(file, file)), int(number))
            for function, file, number in re.findall(rb"^(.*)\n(.*):([1-9]\d*)(?: \(.*\))?$", text, re.MULTILINE)
        ]
        for address, text in zip(parts[1::2], parts[2::2], strict=True)
    }


def _tidy(path: bytes) -> str:
    return os.path.normpath(os.fsdecode(path))


@cache
def _first_sources(path: str) -> dict[bytes, bytes]:
    """addr2line, up to 2.42 at least, can name a unit's file 0 for its file 1. Under nvcc file 0 is a temporary."""
    command, variables = ["readelf", "--debug-dump=rawline", path], {"LD_PRELOAD": "", "LC_ALL": "C"}
    sources = {}
    for unit in subprocess.run(command, capture_output=True, env=os.environ | variables).stdout.split(b"The Dir")[1:]:
        tables = unit.partition(b"Line Number Statements")[0].partition(b"The File Name")
        folders = re.findall(rb"^  \d+\t\(.*?\): (.*)", tables[0], re.MULTILINE)
        entries = re.findall(rb"^  \d+\t(\d+)\t\(.*?\): (.*)", tables[2], re.MULTILINE)
        files = [os.path.join(folders[0], folders[int(folder)], name) for folder, name in entries[:2]]
        if len(files) == 2 and b".cudafe1." in files[0]:
            sources[files[0]] = files[1]
    return sources
