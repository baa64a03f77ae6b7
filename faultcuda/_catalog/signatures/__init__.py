"""The prototypes, types and errors that NVIDIA's headers declare, from the tables beside this file.

`make signatures` writes the tables: one for each library and major version of CUDA, named `LIBRARY.MAJOR.json`.
A table is read when it is first needed, and an entry is parsed when it is asked for.
"""

import json
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

FOLDER = Path(__file__).parent
MAJOR_VERSIONS = (13, 12)

_CUDA_TABLES = ("driver", "runtime")  # The other libraries' are large, and most programs need none of them.
_DECLARATOR = re.compile(r"(out |inout )?(list )?(const )?([\w. ]+?)(\**) (\w+)(?:\[(\d+)\])?")


class Declarator(NamedTuple):
    """A parameter of a function, or a field of a struct."""

    name: str
    base: str
    """Its type, without `const` and pointers."""
    stars: int
    const: bool
    length: int
    """The number of items in a field that is an array, or 0."""
    is_input: bool
    is_output: bool
    is_list: bool
    """It points to several items, and another parameter says how many."""

    @property
    def is_unnamed(self) -> bool:
        """Whether it is a struct or union whose members C treats as the outer type's. The table calls it `_1`, say."""
        return self.name.removeprefix("_").isdigit()

    @classmethod
    def parse(cls, text: str) -> "Declarator":
        """Read C's syntax, after `out` or `inout` and then `list` where they apply: `out list CUgraphNode* nodes`."""
        match = _DECLARATOR.fullmatch(text)
        assert match, text
        direction, is_list, const, base, stars, name, length = match.groups()
        is_input, is_output = direction != "out ", direction is not None
        return cls(name, base, len(stars), bool(const), int(length or 0), is_input, is_output, bool(is_list))


class Prototype(NamedTuple):
    name: str
    symbol: str
    """The name that the linker sees, such as `cuMemAlloc_v2` for `cuMemAlloc`."""
    returns: str
    parameters: tuple[Declarator, ...]
    errors: frozenset[int]
    """The statuses other than success that its documentation lists."""

    @property
    def inputs(self) -> list[Declarator]:
        return [each for each in self.parameters if each.is_input]

    @property
    def outputs(self) -> list[Declarator]:
        return [each for each in self.parameters if each.is_output]


class Aggregate(NamedTuple):
    """A struct or a union."""

    is_union: bool
    fields: tuple[Declarator, ...]


@cache
def _table(library: str, major: int) -> dict[str, Any]:
    path = FOLDER / f"{library}.{major}.json"
    return dict(json.loads(path.read_bytes())) if path.exists() else {"errors": {}, "functions": {}, "types": {}}


def _tables(major: int, library: str = "") -> list[dict[str, Any]]:
    """With no library, here and below, the driver and the runtime are meant."""
    return [_table(each, major) for each in ([library] if library else _CUDA_TABLES)]


def function_names(library: str) -> Iterator[str]:
    """Yield the functions that a library's headers declare, in each version of CUDA."""
    for major in MAJOR_VERSIONS:
        yield from _table(library, major)["functions"]


def error_numbers(library: str) -> dict[str, int]:
    return dict(_table(library, MAJOR_VERSIONS[0])["errors"])


@cache
def prototypes_by_symbol(library: str) -> dict[str, Prototype]:
    return {each.symbol: each for each in prototypes(MAJOR_VERSIONS[0], library)}


def load(major: int) -> None:
    """Read the tables now, for a process that is about to fork or may first need them while it exits."""
    _tables(major)


@cache
def prototype(name: str, major: int, library: str = "") -> Prototype | None:
    """Return the function that source code calls `name` under that major version of CUDA."""
    for table in _tables(major, library):
        if entry := table["functions"].get(name):
            parameters = tuple(map(Declarator.parse, entry["parameters"]))
            errors = frozenset(table["errors"][error] for error in entry["errors"])
            return Prototype(name, entry.get("symbol", name), entry["returns"], parameters, errors)
    return None


def prototypes(major: int, library: str = "") -> list[Prototype]:
    names = (name for table in _tables(major, library) for name in table["functions"])
    return [found for name in names if (found := prototype(name, major, library))]


@cache
def definition(name: str, major: int, library: str = "") -> Aggregate | str | None:
    """Return a type's members, or the type that it is another name for: `enum`, `void*` for any pointer, and so on."""
    for table in _tables(major, library):
        entry = table["types"].get(name)
        if isinstance(entry, dict):
            ((kind, fields),) = entry.items()
            return Aggregate(kind == "union", tuple(map(Declarator.parse, fields)))
        if entry:
            return str(entry)
    return None


def resolve(type_name: str, major: int, library: str = "") -> Aggregate | str:
    """Return the struct or the built-in type behind any typedefs."""
    meaning = definition(type_name, major, library)
    return resolve(meaning, major, library) if isinstance(meaning, str) else meaning or type_name
