"""Calls the simulator's functions for C: reads the arguments from a call's words, and stores the outputs."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from ctypes import Array, addressof, memmove, sizeof
from functools import cache
from struct import pack
from typing import Any

from faultcuda._catalog import Effect, describe
from faultcuda._catalog.signatures import Declarator, prototype
from faultcuda._errors import Unmodelled
from faultcuda._sim.arguments import place_arguments
from faultcuda._sim.c.c_only_api import ONLY_IN_C
from faultcuda._sim.c.c_types import WORD, c_type, is_struct, read_array
from faultcuda._sim.c.revisions import declaration_of
from faultcuda._sim.cuda12_forms import modelled_function
from faultcuda._sim.host import Host
from faultcuda._sim.model.enums import WIDE_POOL_ATTRIBUTES, PointerAttribute
from faultcuda._sim.status import StatusError, require
from faultcuda._sim.table import MODELLED, ApiCall, ApiFunction

RawArguments = dict[str, Any]
"""By parameter's name, what C passed: an integer, an address, or a struct that was passed by value."""

_MAX_LIST_LENGTH = 1 << 24
# Any other function that has one output refuses a null for it. NVIDIA's samples pass one to these.
_OUTPUT_IS_OPTIONAL = {"cuCtxPopCurrent", "cuStreamEndCapture", "cudaStreamEndCapture"}
_WIDE_POINTER_ATTRIBUTES = {
    PointerAttribute.CONTEXT,
    PointerAttribute.DEVICE_POINTER,
    PointerAttribute.HOST_POINTER,
    PointerAttribute.BUFFER_ID,
    PointerAttribute.RANGE_START_ADDR,
    PointerAttribute.RANGE_SIZE,
    PointerAttribute.ALLOWED_HANDLE_TYPES,
    PointerAttribute.MEMPOOL_HANDLE,
    PointerAttribute.MAPPING_SIZE,
    PointerAttribute.MAPPING_BASE_ADDR,
    PointerAttribute.MEMORY_BLOCK_ID,
}


def _pool_attribute_size(raw: RawArguments) -> int:
    return 8 if raw["attr"] in WIDE_POOL_ATTRIBUTES else 4


def _pointer_attribute_size(raw: RawArguments) -> int:
    return 8 if raw["attribute"] in _WIDE_POINTER_ATTRIBUTES else 4


# Functions with a `void*` that holds an attribute, by the name after cuda or cu: that parameter, and the value's size.
_ATTRIBUTE_VALUES: dict[str, tuple[str, Callable[[RawArguments], int]]] = {
    name: row
    for names, row in {
        "MemPoolGetAttribute MemPoolSetAttribute": ("value", _pool_attribute_size),
        "DeviceGetGraphMemAttribute DeviceSetGraphMemAttribute": ("value", lambda raw: 8),
        "PointerGetAttribute PointerGetAttributes": ("data", _pointer_attribute_size),
        "PointerSetAttribute": ("value", lambda raw: 4),
        "MemRangeGetAttribute MemRangeGetAttributes": ("data", lambda raw: 4),
        "GraphMemFreeNodeGetParams": ("dptr_out", lambda raw: 8),
    }.items()
    for name in names.split()
}


class CFunction:
    """One of the simulator's functions, with C's prototype for it."""

    def __init__(self, name: str, function: ApiFunction, parameters: Sequence[Declarator], major: int) -> None:
        self.name, self.function, self.parameters, self.major = name, function, parameters, major
        self._c_classes = [WORD if each.stars else c_type(each.base, major) for each in parameters]
        self._places = list(place_arguments((sizeof(each), False) for each in self._c_classes))
        self._attribute_parameter, self._attribute_size = _ATTRIBUTE_VALUES.get(
            name.removeprefix("cuda").removeprefix("cu"), ("", len)
        )
        self.inputs = [each for each in parameters if each.is_input]
        self.outputs = [each for each in parameters if each.is_output]

    def __call__(self, call: ApiCall, words: Sequence[int]) -> Any:
        """Perform the call, and store its outputs in the caller's memory. Return the result if it has no outputs."""
        host, raw = call.machine.host, self._unpack(words)
        require(len(self.outputs) != 1 or raw[self.outputs[0].name] or self.name in _OUTPUT_IS_OPTIONAL)
        arguments = [self._argument(host, each, raw) for each in self.inputs]
        changeable = [
            (raw[each.name], value, bytes(value))
            for each, value in zip(self.inputs, arguments, strict=True)
            if each.stars and is_struct(type(value))
        ]
        try:
            outputs = self.function.implementation(call, *arguments)
        except StatusError as error:
            if self.outputs and isinstance(error.outputs, dict):
                self._store(host, self.outputs[-1], raw, error.outputs)
            raise
        finally:
            for address, value, before in changeable:
                if bytes(value) != before:
                    _write(host, address, bytes(value))
        for each, value in zip(self.outputs, outputs if len(self.outputs) > 1 else [outputs], strict=False):
            self._store(host, each, raw, value)
        return None if self.outputs else outputs

    def clear_output(self, host: Host, words: Sequence[int]) -> None:
        """After a failure, store null in the first output of a function that does so on a GPU."""
        clears = Effect.nulls_output in describe(self.name).effects
        if self.outputs and (clears or self.name.startswith("cuGetError")):
            with suppress(StatusError):
                _write(host, self._unpack(words)[self.outputs[0].name], bytes(8))

    def _unpack(self, words: Sequence[int]) -> RawArguments:
        packed = pack("16Q", *words)
        raw = {}
        for parameter, c_class, (at, _, by_address) in zip(self.parameters, self._c_classes, self._places, strict=True):
            value = read_array(c_class, words[at // 8], 1)[0] if by_address else c_class.from_buffer_copy(packed, at)
            raw[parameter.name] = value if is_struct(c_class) else value.value
        return raw

    def _argument(self, host: Host, parameter: Declarator, raw: RawArguments) -> Any:
        """Return an input as the implementation takes it, reading what a pointer points to."""
        name, base, stars = parameter.name, parameter.base, parameter.stars
        word = raw[name]
        if not stars:
            return word
        if parameter.is_list:
            count = self._count(parameter, raw)
            is_absent = not count or (not word and "EdgeData" in base)
            return [] if is_absent else read_array(WORD if stars > 1 else c_type(base, self.major), word, count)
        if name == self._attribute_parameter:
            return int.from_bytes(host.read(word, self._attribute_size(raw)), "little")
        if base == "char":
            return host.read_text(word) if word else b""
        if base == "void":
            return word
        if is_struct(c_type(base, self.major)):
            return read_array(c_type(base, self.major), word, 1)[0] if word else None
        # With no array to fill, the caller is asking how long one should be.
        return read_array(c_type(base, self.major), word, 1)[0] if raw[self.outputs[0].name] else 0

    def _count(self, array: Declarator, raw: RawArguments) -> int:
        """Return an array's length: the next count among the parameters, or else the last one before it."""
        at = self.parameters.index(array)
        nearest = [*self.parameters[at:], *reversed(self.parameters[:at])]
        count: int = raw[next(each.name for each in nearest if each.name.startswith(("num", "count")))]
        require(count <= _MAX_LIST_LENGTH)
        return count

    def _store(self, host: Host, parameter: Declarator, raw: RawArguments, value: Any) -> None:
        """Write an output where its parameter points, unless that is null."""
        name, base, stars = parameter.name, parameter.base, parameter.stars
        address, items = raw[name], value if isinstance(value, list) else [value]
        if not address or not items:
            return
        if name == self._attribute_parameter:
            self._store_attribute(host, parameter, raw, items)
        elif isinstance(value, bytes):
            text = value.partition(b"\0")[0] + b"\0"
            _write(host, address, pack("Q", host.keep(text)) if stars > 1 else text)
        elif stars > 1 and parameter.const and isinstance(value, list):
            _write(host, address, pack("Q", host.keep(_packed(c_type(base, self.major), items))))
        elif isinstance(value, dict):
            # The reserved bytes at the end are not written, in case the caller's version of the struct has fewer.
            struct = _filled(c_type(base, self.major)(), value)
            end = type(struct).reserved.offset if struct._fields_[-1][0] == "reserved" else None
            _write(host, address, bytes(struct)[:end])
        else:
            _write(host, address, _packed(WORD if stars > 1 else c_type(base, self.major), items))

    def _store_attribute(self, host: Host, parameter: Declarator, raw: RawArguments, items: list[Any]) -> None:
        if parameter.stars == 1:
            width = self._attribute_size(raw)
            _write(host, raw[parameter.name], b"".join(pack("Q", item % 2**64)[:width] for item in items))
            return
        (asked,) = (each for each in self.inputs if each.name == "attributes")
        targets = read_array(WORD, raw[parameter.name], len(items))
        for target, attribute, item in zip(targets, self._argument(host, asked, raw), items, strict=True):
            self._store(host, parameter._replace(stars=1), {parameter.name: target, "attribute": attribute}, item)


@cache
def c_function(symbol: str) -> CFunction:
    """Return the function that a symbol stands for. Raises Unmodelled."""
    name, major = (symbol, 13) if symbol in ONLY_IN_C else declaration_of(symbol)
    if name in ONLY_IN_C:
        return CFunction(name, MODELLED[name], [*map(Declarator.parse, ONLY_IN_C[name].split(", "))], major)
    declared = prototype(name, major)
    function = declared and modelled_function(declared)
    if not declared or not function:
        raise Unmodelled(f"The simulator does not model {name}. Run this on a GPU.")
    return CFunction(name, function, declared.parameters, major)


def _write(host: Host, address: int, data: bytes) -> None:
    host.write(address, memoryview(bytearray(data)))


def _packed(c_class: Any, items: list[Any]) -> bytes:
    return b"".join(bytes(_filled(c_class(), item) if is_struct(c_class) else c_class(item)) for item in items)


def _filled(struct: Any, fields: dict[str, Any]) -> Any:
    """Set a struct's fields, and return it. Those that it lacks are left out, since one dict serves both APIs."""
    for name, value in fields.items():
        field = getattr(struct, name, None)
        if field is None:
            continue
        if isinstance(value, dict):
            _filled(field, value)
        elif isinstance(value, bytes):
            memmove(addressof(field), value, min(len(value), sizeof(field)))
        elif isinstance(field, Array):
            field[: len(value)] = value
        else:
            setattr(struct, name, value)
    return struct
