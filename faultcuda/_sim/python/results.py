"""Turns plain outputs into the bindings' own types."""

from collections.abc import Callable
from ctypes import c_int, c_void_p, memmove
from typing import Any

from cuda.bindings import driver, runtime

from faultcuda._catalog.signatures import Declarator, Prototype
from faultcuda._sim.model.enums import WIDE_POOL_ATTRIBUTES, GraphMemoryAttribute, PointerAttribute

BINDING_TYPES: dict[str, Any] = {
    name: binding_type
    for module in (driver, runtime)
    for name, binding_type in vars(module).items()
    if isinstance(binding_type, type) and binding_type.__module__.startswith("cuda.")
}

# The type of an attribute's value, where it is not int.
_POINTER_TYPES: dict[int, str] = {
    PointerAttribute.CONTEXT: "CUcontext",
    PointerAttribute.MEMPOOL_HANDLE: "CUmemoryPool",
    PointerAttribute.DEVICE_POINTER: "CUdeviceptr",
    PointerAttribute.RANGE_START_ADDR: "CUdeviceptr",
    PointerAttribute.MAPPING_BASE_ADDR: "CUdeviceptr",
    PointerAttribute.SYNC_MEMOPS: "bool",
    PointerAttribute.IS_MANAGED: "bool",
    PointerAttribute.IS_LEGACY_CUDA_IPC_CAPABLE: "bool",
    PointerAttribute.MAPPED: "bool",
    PointerAttribute.IS_HW_DECOMPRESS_CAPABLE: "bool",
}
_POOL_TYPES: dict[int, str] = dict.fromkeys(WIDE_POOL_ATTRIBUTES, "cuuint64_t")
_GRAPH_MEMORY_TYPES: dict[int, str] = dict.fromkeys(GraphMemoryAttribute, "cuuint64_t")
# Functions whose `void*` output takes its type from an attribute: which argument that is, and the types.
_BY_ATTRIBUTE = {
    "cuPointerGetAttribute": (0, _POINTER_TYPES),
    "cuPointerGetAttributes": (1, _POINTER_TYPES),
    "cuMemPoolGetAttribute": (1, _POOL_TYPES),
    "cudaMemPoolGetAttribute": (1, _POOL_TYPES),
    "cuDeviceGetGraphMemAttribute": (1, _GRAPH_MEMORY_TYPES),
    "cudaDeviceGetGraphMemAttribute": (1, _GRAPH_MEMORY_TYPES),
}
# Fields whose setter is missing, or refuses what CUDA writes there, with their types and offsets.
_WITHOUT_SETTER: dict[str, tuple[Any, int]] = {"phGraph_out": (c_void_p, 16), "syncPolicy": (c_int, 0)}


class _IntWithValue(int):
    """An int that a struct's setter accepts in place of a handle or an enum, too."""

    @property
    def value(self) -> int:
        return int(self)


def assign_fields(struct: Any, fields: dict[str, Any]) -> Any:
    """Set a struct's fields, and return it. Those that this version of the struct lacks are left out."""
    for name, value in fields.items():
        if not hasattr(type(struct), name):
            continue
        if isinstance(value, dict):
            assign_fields(getattr(struct, name), value)
        elif isinstance(value, bytes):  # a device's name or a UUID: each starts its struct, and has no usable setter
            memmove(struct.getPtr(), value, len(value))
        elif name in _WITHOUT_SETTER:
            binding_type, offset = _WITHOUT_SETTER[name]
            binding_type.from_address(struct.getPtr() + offset).value = value
        else:
            setattr(struct, name, _as_field_value(value))
    return struct


def _as_field_value(value: Any) -> Any:
    if isinstance(value, list):
        return [*map(_as_field_value, value)]
    return _IntWithValue(value) if isinstance(value, int) else value


def _output_converter(output: Declarator) -> Callable[[Any], Any]:
    convert = _converter(output.base)
    return (lambda items: [convert(item) for item in items]) if output.is_list else convert


def _converter(type_name: str) -> Callable[[Any], Any]:
    binding_type = bool if type_name == "bool" else BINDING_TYPES.get(type_name)
    if binding_type is None:
        return lambda value: value
    if hasattr(binding_type, "__int__"):
        return binding_type
    return lambda fields: assign_fields(binding_type(), fields)


def result_converter(declared: Prototype) -> Callable[[Any, list[Any]], Any]:
    """Return a function from an implementation's outputs and arguments to what the binding gives after its status."""
    if declared.name in _BY_ATTRIBUTE:
        position, type_names = _BY_ATTRIBUTE[declared.name]

        def typed(value: Any, attribute: Any) -> Any:
            if isinstance(attribute, list):
                return [typed(*pair) for pair in zip(value, attribute, strict=False)]
            return _converter(type_names.get(attribute, ""))(value)

        return lambda value, arguments: (typed(value, arguments[position]),)
    converters = [_output_converter(output) for output in declared.outputs]
    if len(converters) == 1:
        (only,) = converters
        return lambda value, _: (only(value),)
    return lambda values, _: [convert(value) for convert, value in zip(converters, values, strict=True)]
