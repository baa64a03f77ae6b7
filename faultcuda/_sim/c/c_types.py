"""CUDA's types as ctypes classes, built from the table of signatures."""

import ctypes
from functools import cache
from typing import Any

from faultcuda._catalog.signatures import Aggregate, Declarator, definition
from faultcuda._errors import Unmodelled
from faultcuda._sim.model.machine import Machine

WORD = ctypes.c_uint64
_SCALARS: dict[str, Any] = {
    name: c_class
    for c_class, names in {
        ctypes.c_uint8: "void,char,unsigned char,uint8_t",
        ctypes.c_uint16: "unsigned short,uint16_t",
        ctypes.c_int32: "int,enum",
        ctypes.c_uint32: "unsigned int,unsigned,uint32_t,cuuint32_t",
        ctypes.c_int64: "long,long long,int64_t",
        ctypes.c_float: "float",
        ctypes.c_double: "double",
        WORD: "size_t,unsigned long,unsigned long long,uint64_t,cuuint64_t,void*",
    }.items()
    for name in names.split(",")
}


@cache
def c_type(name: str, major: int) -> Any:
    """Return the ctypes type under that major version of CUDA, with plain integers for pointers."""
    if name in _SCALARS:
        return _SCALARS[name]
    meaning = definition(name, major)
    if meaning is None:
        raise Unmodelled(f"The simulator does not know the type {name}. Run this on a GPU.")
    return c_type(meaning, major) if isinstance(meaning, str) else _struct(name, meaning, major)


def is_struct(c_class: Any) -> bool:
    return issubclass(c_class, ctypes.Structure | ctypes.Union)


def read_array(c_class: Any, address: int, count: int) -> list[Any]:
    """Return `count` items from the caller's memory."""
    return list((c_class * count).from_buffer(Machine.current.host.read(address, ctypes.sizeof(c_class) * count)))


class _ArrayPointer(WORD):
    """A field that points to an array, whose length is in another field."""

    target: str
    major: int

    def __getitem__(self, items: slice) -> list[Any]:
        return read_array(c_type(self.target, self.major), self.value, items.stop)[items]

    def __int__(self) -> int:
        return self.value


def _field(field: Declarator, major: int) -> tuple[str, Any]:
    c_class = WORD if field.stars else c_type(field.base, major)
    if field.stars == 1 and field.base != "void":
        c_class = type("Pointer", (_ArrayPointer,), {"target": field.base, "major": major})
    return field.name, c_class * field.length if field.length else c_class


def _struct(name: str, aggregate: Aggregate, major: int) -> Any:
    fields = [_field(each, major) for each in aggregate.fields]
    namespace = {"_anonymous_": [each.name for each in aggregate.fields if each.is_unnamed], "_fields_": fields}
    return type(name, (ctypes.Union if aggregate.is_union else ctypes.Structure,), namespace)
