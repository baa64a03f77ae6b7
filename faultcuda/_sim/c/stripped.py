"""Leading a stripped static runtime to the simulator.

Each of its public functions loads the address of its own name, for profilers, and the unwinder's table says where
functions begin. Those that register kernels have no such name, so a binary that has kernels is left alone.
"""

import ctypes
import re
from collections import Counter, defaultdict
from pathlib import Path
from platform import machine

import numpy as np

from faultcuda._intercept.native.elf import mapped, read_sections
from faultcuda._intercept.native.library import RUNTIME_STAND_IN

_NAME = re.compile(rb"cuda(?!Error)[A-Z]\w+(?=\0)")
_ALWAYS_THERE = {"cudaMalloc", "cudaGetLastError", "cudaGetDeviceCount"}
_TABLE_FORMAT = b"\x01\x1b\x03\x3b"  # pairs of 32-bit offsets, after 12 bytes
_KERNELS = ".nvFatBinSegment"
_LEA_SIZE = 7


def redirect(path: Path) -> bool:
    """Return whether a binary can now use the simulator. One that is not loaded, or has no runtime, needs nothing."""
    entries = entry_points(path)
    if not entries or _KERNELS in _sections(path):
        return entries == {}
    # The simulator has cuda-bindings' own runtime word its errors.
    entries = {
        name: at for name, at in entries.items() if not (name.startswith("cudaGetError") and "bindings" in path.parts)
    }
    names, offsets = (ctypes.c_char_p * len(entries))(*map(str.encode, entries)), [*entries.values()]
    write_jumps = ctypes.CDLL(str(RUNTIME_STAND_IN)).faultcuda_redirect_stripped
    return bool(write_jumps(bytes(path), names, (ctypes.c_size_t * len(entries))(*offsets), len(entries)))


def entry_points(path: Path) -> dict[str, int] | None:
    """Return where each of the runtime's public functions is in a binary, or None if that is in doubt."""
    sections = _sections(path)
    texts_at, texts = sections.get(".rodata", (0, memoryview(b"")))
    names = {texts_at + each.start(): each[0].decode() for each in _NAME.finditer(texts)}
    if "cudaMallocPitch" not in names.values():
        return {}
    table_at, table = sections.get(".eh_frame_hdr", (0, memoryview(b"")))
    if machine() != "x86_64" or table[:4] != _TABLE_FORMAT:
        return None
    starts = table_at + np.frombuffer(table[12:], "<i4")[::2].astype(np.int64)
    named = defaultdict(set)
    for place, target in _loads_of(list(names), *sections[".text"]):
        named[int(starts[starts.searchsorted(place, "right") - 1])].add(names[target])
    return _choose([(name, start) for start, mentioned in named.items() for name in mentioned if len(mentioned) == 1])


def _choose(candidates: list[tuple[str, int]]) -> dict[str, int] | None:
    """The project may mention a name too. The runtime's functions lie together."""
    mentions = Counter(name for name, _ in candidates)
    sure = [start for name, start in candidates if mentions[name] == 1] or [0]
    first, last = min(sure), max(sure)
    within = [(name, start) for name, start in candidates if first <= start <= last]
    entries = dict(within)
    return entries if len(within) == len(entries) == len(mentions) and entries.keys() >= _ALWAYS_THERE else None


def _sections(path: Path) -> dict[str, tuple[int, memoryview]]:
    return {name: (address, contents) for name, address, contents in read_sections(mapped(path))}


def _loads_of(addresses: list[int], code_at: int, code: memoryview) -> list[tuple[int, int]]:
    """Return the place and the operand of each `lea register, [rip + offset]` that gives one of the addresses."""
    octets = np.frombuffer(code, np.uint8)
    places = np.flatnonzero(octets[1 : 2 - _LEA_SIZE] == 0x8D)
    places = places[(octets[places] & 0xFB == 0x48) & (octets[places + 2] & 0xC7 == 0x05)]
    offsets = octets[places[:, None] + np.arange(3, _LEA_SIZE)].view("<i4")[:, 0]
    targets = code_at + places + _LEA_SIZE + offsets
    is_wanted = np.isin(targets, addresses)
    return list(zip((code_at + places[is_wanted]).tolist(), targets[is_wanted].tolist(), strict=True))
