"""One call to a library: its arguments by name, and the routine that answers it."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from struct import Struct, unpack_from
from typing import Any, NamedTuple, TypeVar

import numpy as np

from faultcuda._catalog import Library, find_error, signatures, unversioned
from faultcuda._catalog.signatures import Aggregate, Declarator
from faultcuda._errors import Unmodelled
from faultcuda._sim.arguments import ArgumentPlace, place_arguments
from faultcuda._sim.libraries.operands import Operand, Routine
from faultcuda._sim.libraries.precisions import Array, Precision, precision
from faultcuda._sim.model.objects import Object
from faultcuda._sim.status import CAPTURE_UNSUPPORTED, StatusError
from faultcuda._sim.table import ApiCall

T = TypeVar("T", bound=Object)
F = TypeVar("F", bound=Callable[..., None])
Implementation = Callable[["LibraryCall"], None]

_NEWEST = signatures.MAJOR_VERSIONS[0]
_STRUCT_BYTES = 128  # No modelled function takes a struct by value but ncclUniqueId. Its first word will do.
_FORMATS = {"float": "f", "double": "d", "int": "i", "enum": "i", "unsigned int": "I", "signed char": "b"}
_FORMATS |= dict.fromkeys(["long long", "long long int", "long"], "q")
_OTHER_NAMES = {
    "batchsize": "batchcount",
    "bufferondevice": "work",
    "devinfo": "info",
    "devipiv": "ipiv",
    "lighthandle": "handle",
    "streamid": "stream",
    "workspace": "work",
}
_ROUTINES: list[tuple[re.Pattern[str], Callable[..., None]]] = []
_ENUM_SIZES = {
    "cublasOperation_t": 3,
    "cublasFillMode_t": 2,
    "cublasDiagType_t": 2,
    "cublasSideMode_t": 2,
    "cublasPointerMode_t": 2,
    "cublasAtomicsMode_t": 2,
    "cusolverEigMode_t": 2,
}


class Refusal(Exception):
    """Ends a call with one of its library's statuses."""

    def __init__(self, status: int, parameter: str) -> None:
        self.status, self.parameter = status, parameter

    def position_among(self, parameters: list[str]) -> int:
        """Return the bad argument's, counted from the handle's as 0."""
        return parameters.index(self.parameter) if self.parameter in parameters else 0


def routine(pattern: str) -> Callable[[F], F]:
    """Make a function answer the calls whose names match. It gets the pattern's named groups as keywords."""

    def register(implementation: F) -> F:
        _ROUTINES.append((re.compile(pattern), implementation))
        return implementation

    return register


def find_routine(name: str) -> Implementation | None:
    matches = ((pattern.fullmatch(name), implementation) for pattern, implementation in _ROUTINES)
    return next((partial(implementation, **match.groupdict()) for match, implementation in matches if match), None)


class _Place(NamedTuple):
    declared: Declarator
    reader: Struct
    where: ArgumentPlace


class Signature(NamedTuple):
    library: Library
    name: str
    places: dict[str, _Place]
    """By the parameter's name in lower case, with the libraries' several spellings made one."""

    @classmethod
    def of(cls, library: Library, symbol: str) -> "Signature | None":
        declared = signatures.prototypes_by_symbol(library.name).get(symbol)
        return declared and cls(library, unversioned(symbol), dict(_places(library, declared.parameters)))


def _places(library: Library, parameters: tuple[Declarator, ...]) -> Iterator[tuple[str, _Place]]:
    types = ["void*" if each.stars else signatures.resolve(each.base, _NEWEST, library.name) for each in parameters]
    sizes = ((_STRUCT_BYTES if isinstance(each, Aggregate) else 8, each in ("float", "double")) for each in types)
    for each, meaning, where in zip(parameters, types, place_arguments(sizes), strict=True):
        name = re.sub(r"^d_|(?<=\w)array$", "", each.name.lower())
        reader = Struct("Q" if isinstance(meaning, Aggregate) else _FORMATS.get(meaning, "Q"))
        yield _OTHER_NAMES.get(name, name), _Place(each, reader, where)


class LibraryCall:
    """Each argument is an attribute: a number, a handle or an address."""

    def __init__(self, cuda: ApiCall, signature: Signature, words: bytes, floats: bytes) -> None:
        self.cuda, self.host = cuda, cuda.machine.host
        self.library, self.name, self._places = signature
        self.arguments: dict[str, Any] = {}
        for name, (_, reader, (offset, is_float, by_address)) in self._places.items():
            (value,) = reader.unpack_from(floats if is_float else words, offset)
            self.arguments[name] = unpack_from("Q", self.host.read(value, 8))[0] if by_address else value
        self._host_outputs: list[tuple[str, Array]] = []

    def __getattr__(self, name: str) -> Any:
        return self.arguments[name]

    # Checking.

    def require(self, condition: object, parameter: str = "", error: str = "invalid_value") -> None:
        if not condition:
            raise Refusal(find_error(error, self.library).status_in(self.library), parameter)

    def require_valid_enums_and_sizes(self, sizes: tuple[str, ...]) -> None:
        for name, place in self._places.items():
            value, members = (
                self.arguments[name],
                None if place.declared.stars else _ENUM_SIZES.get(place.declared.base),
            )
            self.require(value >= 0 if name in sizes else members is None or 0 <= value < members, name)

    def unmodelled(self, what: str) -> Unmodelled:
        return Unmodelled(f"The simulator does not model {self.name} {what}. Run this on a GPU.")

    def get(self, kind: type[T], parameter: str, error: str = "invalid_value") -> T:
        found = self.cuda.machine.objects.get(self.arguments[parameter])
        self.require(isinstance(found, kind), error=error)
        assert isinstance(found, kind)
        return found

    # The host's memory.

    def precision_of(self, name: str) -> Precision:
        """Return what a pointer points to. For a `void*`, another argument says."""
        base = self._places[name].declared.base
        if base != "void":
            return precision("int" if signatures.resolve(base, _NEWEST, self.library.name) == "enum" else base)
        return precision(
            next(self.arguments[each] for each in (f"{name}type", f"datatype{name}") if each in self._places)
        )

    def read(self, name: str, shape: tuple[int, ...] = (), kind: Precision | None = None) -> Array:
        kind = kind or self.precision_of(name)
        try:
            data = self.host.read(self.arguments[name], kind.stored.itemsize * int(np.prod(shape)))
        except StatusError:
            self.require(False, name)
        return kind.decode(np.frombuffer(data, kind.stored).reshape(shape))

    def write(self, name: str, value: Any, kind: Precision | None = None) -> None:
        data = (
            value if isinstance(value, bytes) else np.array(value, (kind or self.precision_of(name)).stored).tobytes()
        )
        try:
            self.host.write(self.arguments[name], memoryview(bytearray(data)))
        except StatusError:
            self.require(False, name)

    def host_output(self, name: str, start: Array) -> Array:
        """Return an array for the work to fill. The call then waits for it, and stores it where the argument points."""
        self.require(self.arguments[name], name)
        self._host_outputs.append((name, start))
        return start

    # The device's memory.

    def array(
        self, name: str, shape: tuple[int, ...], strides: tuple[int, ...], writes: bool, kind: Precision | None = None
    ) -> Operand:
        """The items of a batch follow each other, unless the call gives their stride or a pointer to each."""
        packed = shape[-1] * abs(strides[-1]) if shape else 1
        stride, is_indirect = self.arguments.get(f"stride{name}", packed), self._places[name].declared.stars > 1
        kind = kind or self.precision_of(name)
        return Operand(name, self.arguments[name], kind, shape, strides, writes, stride, is_indirect)

    def vector(self, name: str, length: int, writes: bool = False) -> Operand:
        return self.array(name, (max(length, 0),), (self.arguments.get(f"inc{name}", 1),), writes)

    def matrix(self, name: str, rows: int, columns: int, writes: bool = False, operation: int = 0) -> Operand:
        """Return a column-major matrix as it is after the `cublasOperation_t`, when it has these rows and columns."""
        if operation:
            stored = self.matrix(name, columns, rows)
            is_conjugated = operation == 2 and stored.precision.is_complex
            return replace(stored, shape=(rows, columns), strides=stored.strides[::-1], is_conjugated=is_conjugated)
        leading = self.arguments[f"ld{name}"]
        self.require(leading >= max(1, rows), f"ld{name}")
        return self.array(name, (rows, columns), (1, leading), writes)

    def queue(self, stream_handle: int, compute: Callable[..., Any], *arguments: Any) -> None:
        """Put a computation in a stream, once for each item of the call's batch."""
        cuda, count = self.cuda, self.arguments.get("batchcount", 1)
        stream = cuda.stream_for_work(stream_handle)
        if self._host_outputs and stream.capture:
            stream.capture.refuse(CAPTURE_UNSUPPORTED)
            self.require(False, error="internal_error")
        cuda.submit(stream, Routine(self.name, cuda.machine.memory, compute, arguments, count))
        if self._host_outputs:
            cuda.synchronize(stream.context, cuda.machine.scheduler.ahead_of(stream))
        for name, values in self._host_outputs:
            self.write(name, values.tobytes())
