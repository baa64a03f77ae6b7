"""Reading ELF files and their DWARF with pyelftools. It is slow to import, so import this only when it is needed."""

import mmap
import os
import re
import zlib
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from io import BytesIO
from struct import error as StructError
from struct import iter_unpack
from typing import IO, Any, cast

from elftools.common.exceptions import DWARFError, ELFError
from elftools.construct import ConstructError
from elftools.elf.elffile import ELFFile
from elftools.elf.enums import ENUM_ST_INFO_TYPE
from elftools.elf.sections import SymbolTableSection

_WORTH_IMPORTING_NUMPY = 2 << 20  # bytes of symbols


@contextmanager
def _as_value_error() -> Iterator[None]:
    """Given a damaged file, or a format that is newer than it knows, pyelftools raises almost anything."""
    try:
        yield
    except (
        *(ELFError, DWARFError, ConstructError, StructError, zlib.error),
        *(ArithmeticError, AssertionError, AttributeError, LookupError, NotImplementedError, TypeError),
    ) as error:
        raise ValueError(f"not a readable ELF file: {error}") from error


def mapped(path: str | os.PathLike[str]) -> mmap.mmap:
    """Map a file, since a descriptor would share its position with this process's forks."""
    with open(path, "rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def read_sections(image: bytes | mmap.mmap) -> list[tuple[str, int, memoryview]]:
    """Return each section's name, address and contents. Raises ValueError."""
    file, whole = BytesIO(image) if isinstance(image, bytes) else cast("IO[bytes]", image), memoryview(image)
    with _as_value_error():
        sections = ELFFile(file).iter_sections()
        return [(each.name, each["sh_addr"], whole[each["sh_offset"] :][: each["sh_size"]]) for each in sections]


class Binary:
    """An executable or a shared library. Opening one raises OSError or ValueError. It is for one thread at a time."""

    def __init__(self, path: str) -> None:
        self.path = path
        with _as_value_error():
            self._elf = ELFFile(cast("IO[bytes]", mapped(path)))
            self.has_lines = self._elf.has_section(".debug_line")
            table = self._elf.get_section_by_name(".symtab") or self._elf.get_section_by_name(".dynsym")
            self._table = table if isinstance(table, SymbolTableSection) else None

    def has_symbol(self, name: bytes) -> bool:
        with suppress(ValueError), _as_value_error():
            return bool(self._table and name + b"\0" in self._table.stringtable.data())
        return False

    def function_at(self, address: int) -> bytes:
        """Return the mangled name of the function that contains the address, or nothing if it has no symbol."""
        with suppress(ValueError), _as_value_error():
            starts, indices = self._functions
            if self._table and (following := bisect_right(starts, address)):
                symbol = self._table.get_symbol(indices[following - 1])
                if address < symbol["st_value"] + symbol["st_size"]:
                    return symbol.name.encode()
        return b""

    def symbols_named(self, pattern: bytes) -> list[tuple[int, int]]:
        """Return the address and the size of each symbol that it defines, if the pattern matches the whole name."""
        if not self._table:
            return []
        with _as_value_error():
            names = {each.start() for each in re.finditer(pattern + rb"\0", self._table.stringtable.data())}
            symbols = iter_unpack("I2xHQQ", self._table.data() if names else b"")
            return sorted({(start, size) for name, section, start, size in symbols if name in names and section})

    @cached_property
    def _functions(self) -> tuple[Sequence[int], Sequence[int]]:
        return _sort_functions(self._table.data() if self._table else b"")

    def first_two_files(self, address: int) -> list[tuple[bytes, bytes]]:
        """Return the paths of files 0 and 1 in each DWARF 5 unit that may hold the address."""
        pairs = []
        with suppress(ValueError), _as_value_error():
            offset = self._unit_ranges.cu_offset_at_addr(address) if self._unit_ranges else None
            for unit in self._dwarf.iter_CUs() if offset is None else [self._dwarf.get_CU_at(offset)]:
                header = self._dwarf.line_program_for_CU(unit)
                if header and header["version"] >= 5 and len(files := header["file_entry"]) > 1:
                    folders = header["include_directory"]
                    zeroth, first = (os.path.join(folders[0], folders[each.dir_index], each.name) for each in files[:2])
                    pairs.append((zeroth, first))
        return pairs

    @cached_property
    def _dwarf(self) -> Any:
        return self._elf.get_dwarf_info(relocate_dwarf_sections=False, follow_links=False)

    @cached_property
    def _unit_ranges(self) -> Any:
        """Which unit each address is in. Clang leaves this table out."""
        return self._dwarf.get_aranges()


def _sort_functions(table: bytes) -> tuple[Sequence[int], Sequence[int]]:
    """Return the addresses of a symbol table's functions in order, and the index of each one's symbol.

    pyelftools would take many seconds over a framework's half a million symbols, so it reads only those asked for.
    """
    function = ENUM_ST_INFO_TYPE["STT_FUNC"]
    if len(table) < _WORTH_IMPORTING_NUMPY:
        symbols = enumerate(iter_unpack("4xB3xQQ", table))
        found = sorted((start, index) for index, (info, start, size) in symbols if size and info & 15 == function)
        return [start for start, _ in found], [index for _, index in found]
    import numpy as np

    columns = np.frombuffer(table, [("_", "u4"), ("info", "u1"), ("__", "V3"), ("start", "u8"), ("size", "u8")])
    indices = np.flatnonzero((columns["size"] > 0) & (columns["info"] & 15 == function))
    indices = indices[columns["start"][indices].argsort(kind="stable")]
    return columns["start"][indices].data, indices.data
