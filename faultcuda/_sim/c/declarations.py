"""CUDA's prototypes and structs, read from the Cython declarations that cuda-bindings ships."""

import ctypes
import re
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from cuda.bindings import driver

from faultcuda._errors import Unmodelled
from faultcuda._sim.model.machine import Machine

_FOLDER = Path(driver.__file__).parent
_FILES = ["cydriver.pxd", "cyruntime.pxd", "cyruntime_types.pxi"]  # 13.4 dropped the last
_OLDER_RELEASES_LACK = """
cdef struct cudaLaunchConfig_t:
    dim3 gridDim
    dim3 blockDim
    size_t dynamicSmemBytes
    cudaStream_t stream
    cudaLaunchAttribute* attrs
    unsigned int numAttrs
"""
_STRUCT = re.compile(r"\n( *)c(?:type)?def (struct|union) (\w+).*((?:\n\1 +\S.*)+)")
_TYPEDEF = re.compile(r"\n *ctypedef (?!struct|union|enum)(?:[\w *]+\(\*(\w+)|([\w *]+) (\w+)(?: ['\"].*)?(?=\n))")
_ENUM = re.compile(r"def enum (\w+)")
_PROTOTYPE = re.compile(r"\ncdef [\w *]+ (cu\w+)\((.*)\) ")
_DECLARATOR = re.compile(r"(const )?([\w ]+?) ?(\**) ?(\w+)(?: ['\"].*['\"])?(?:\[(\d+)\])?")

WORD = ctypes.c_uint64
_SCALARS: dict[str, Any] = {
    name: kind
    for kind, names in {
        ctypes.c_uint8: "void,char,unsigned char,uint8_t",
        ctypes.c_uint16: "unsigned short,uint16_t",
        ctypes.c_int32: "int",
        ctypes.c_uint32: "unsigned int,unsigned,uint32_t,cuuint32_t",
        ctypes.c_int64: "long,long long,int64_t",
        ctypes.c_float: "float",
        ctypes.c_double: "double",
        WORD: "size_t,unsigned long,unsigned long long,uint64_t,cuuint64_t,void*",
    }.items()
    for name in names.split(",")
}
# Cython has no unnamed unions, and lists their members as the struct's own. These runs of fields are such unions.
_UNNAMED_UNION = re.compile(
    r"\b(reserved1 kernel .*(?= reserved2)|id localized|func kern cuFunc|value value64|ctx gCtx"
    r"|localityDomainOrdinal unused)\b"
)


class Declarator(NamedTuple):
    """A parameter or a field."""

    name: str
    base: str
    stars: int
    const: bool
    length: int

    @classmethod
    def parse(cls, text: str) -> "Declarator":
        match = _DECLARATOR.fullmatch(text.strip())
        assert match, text
        const, base, stars, name, length = match.groups()
        return cls(name, base, len(stars), bool(const), int(length or 0))


class _Index(NamedTuple):
    structs: dict[str, tuple[str, str]]
    typedefs: dict[str, str]
    prototypes: dict[str, str]


@cache
def _index() -> _Index:
    files = (file for name in _FILES for file in _FOLDER.glob(name))
    # Each file numbers its nameless types from 1.
    text = _OLDER_RELEASES_LACK + "".join(file.read_text("utf-8").replace("anon_", file.stem) for file in files)
    return _Index(
        {name: (kind, body) for _, kind, name, body in _STRUCT.findall(text)},
        {callback or name: meaning or "void*" for callback, meaning, name in _TYPEDEF.findall(text)}
        | dict.fromkeys(_ENUM.findall(text), "int"),
        dict(_PROTOTYPE.findall(text)),
    )


def prototype(function: str) -> str | None:
    """Its parameters."""
    return _index().prototypes.get(function)


@cache
def c_type(name: str) -> Any:
    """The ctypes type, with plain integers for pointers."""
    structs, typedefs, _ = _index()
    if name in _SCALARS or name.endswith("*"):
        return _SCALARS.get(name, WORD)
    if name in structs:
        return _struct(name, *structs[name])
    if typedefs.get(name, name) == name:
        raise Unmodelled(f"The simulator cannot read {name} from this cuda-bindings. Try another release of it.")
    return c_type(typedefs[name])


def is_struct(kind: Any) -> bool:
    return issubclass(kind, ctypes.Structure | ctypes.Union)


def read(kind: Any, address: int, count: int) -> list[Any]:
    """An array in the caller's memory."""
    return list((kind * count).from_buffer(Machine.current.host.read(address, ctypes.sizeof(kind) * count)))


class _Pointer(WORD):
    """A field that points to an array, whose length is in another field."""

    target: str

    def __getitem__(self, items: slice) -> list[Any]:
        return read(c_type(self.target), self.value, items.stop)[items]

    def __int__(self) -> int:
        return self.value


def _field(field: Declarator) -> tuple[str, Any]:
    kind = WORD if field.stars else c_type(field.base)
    if field.stars == 1 and field.base != "void":
        kind = type("Pointer", (_Pointer,), {"target": field.base})
    return field.name, kind * field.length if field.length else kind


def _struct(name: str, kind: str, body: str) -> Any:
    fields = [_field(Declarator.parse(line)) for line in body.strip().splitlines()]
    namespace: dict[str, Any] = {"_fields_": fields}
    names = [name for name, _ in fields]
    if found := _UNNAMED_UNION.search(" ".join(names)):
        run = found[0].split()
        members = slice(names.index(run[0]), names.index(run[-1]) + 1)
        fields[members] = [("_", type("Unnamed", (ctypes.Union,), {"_fields_": fields[members]}))]
        namespace["_anonymous_"] = ["_"]
    return type(name, (ctypes.Union if kind == "union" else ctypes.Structure,), namespace)
