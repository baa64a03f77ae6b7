"""Arrays, textures and surfaces. They can be made, copied and destroyed, but no kernel can sample them."""

from math import prod
from typing import Any

from faultcuda._errors import Unmodelled
from faultcuda._sim.model.arrays import ARRAY_FORMATS, FLOAT, CudaArray, MipmappedArray, Surface, Texture
from faultcuda._sim.model.memory import BlockKind
from faultcuda._sim.model.transfers import Extent
from faultcuda._sim.sizes import TEXTURE_ALIGNMENT
from faultcuda._sim.status import INVALID_CHANNEL_DESCRIPTOR, StatusError, require
from faultcuda._sim.table import ApiCall, Struct, api

_LAYERED = 1
_NO_KIND = 3
_ARRAY, _MIPMAP, _LINEAR, _PITCHED = range(4)  # cudaResourceType
_SAMPLING = """addressMode filterMode maxAnisotropy mipmapFilterMode mipmapLevelBias minMipmapLevelClamp
    maxMipmapLevelClamp borderColor"""
# What the driver keeps as flags, and the runtime as fields.
_AS_INTEGER = 1
_FLAGS = {"normalizedCoords": 2, "sRGB": 16, "disableTrilinearOptimization": 32, "seamlessCubemap": 64}


def _format_of(channel: Struct) -> tuple[int, int]:
    """Return a cudaChannelFormatDesc as the driver's format and number of channels."""
    require(channel)
    if channel.f > _NO_KIND:
        raise Unmodelled("The simulator models arrays of plain integers and floats only. Run this on a GPU.")
    bits = [channel.x, channel.y, channel.z, channel.w]
    count = sum(map(bool, bits))
    found = [number for number, each in ARRAY_FORMATS.items() if each == (channel.f, channel.x)]
    require(found and count != 3 and bits[:count] == [channel.x] * count, INVALID_CHANNEL_DESCRIPTOR)
    return found[0], count


def _create(call: ApiCall, shape: Extent, array_format: int, channels: int, flags: int) -> CudaArray:
    context, (width, height, depth) = call.context, shape
    if array_format > max(ARRAY_FORMATS):
        raise Unmodelled("The simulator models arrays of plain integers and floats only. Run this on a GPU.")
    require(array_format in ARRAY_FORMATS and channels in (1, 2, 4) and flags <= 0xFF)
    require(width and (height or not depth or flags & _LAYERED))
    kind = "maxTexture2DLayered" if flags & _LAYERED else "maxTexture3D" if depth else "maxTexture2D"
    require(all(size <= most for size, most in zip(shape, context.device.properties[kind], strict=False)))
    array = CudaArray(shape, array_format, channels, flags)
    array.block = call.machine.memory.on_device(BlockKind.INTERNAL, prod(array.extent), context.device, context)
    array.owner = context
    return call.machine.add(array)


def _runtime_arguments(channel: Struct, extent: Struct, flags: int) -> tuple[Extent, int, int, int]:
    return (extent.width, extent.height, extent.depth), *_format_of(channel), flags


def _driver_arguments(described: Struct) -> tuple[Extent, int, int, int]:
    require(described)
    shape = (described.Width, described.Height, getattr(described, "Depth", 0))
    return shape, described.Format, described.NumChannels, getattr(described, "Flags", 0)


@api("cudaMallocArray", unsafe=True)
def create_2d(call: ApiCall, channel: Struct, width: int, height: int, flags: int) -> int:
    return _create(call, (width, height, 0), *_format_of(channel), flags).handle


@api("cudaMalloc3DArray", unsafe=True)
def create_3d(call: ApiCall, channel: Struct, extent: Struct, flags: int) -> int:
    return _create(call, *_runtime_arguments(channel, extent, flags)).handle


@api("cuArrayCreate cuArray3DCreate", unsafe=True)
def create_described(call: ApiCall, described: Struct) -> int:
    return _create(call, *_driver_arguments(described)).handle


def _discard(call: ApiCall, arrays: list[CudaArray]) -> None:
    call.machine.remove(*arrays)
    for array in arrays:
        call.machine.memory.remove(array.block)


@api("cudaFreeArray cuArrayDestroy", unsafe=True)
def destroy(call: ApiCall, handle: int) -> None:
    if handle or not call.runtime:
        array = call.get(CudaArray, handle)
        require(not array.is_level)
        call.drain(array.block.context or call.context)
        _discard(call, [array])


@api("cudaGetChannelDesc")
def channel_of(call: ApiCall, handle: int) -> dict[str, int]:
    array = call.get(CudaArray, handle)
    kind, bits = ARRAY_FORMATS[array.format]
    return dict.fromkeys("xyzw"[: array.channels], bits) | {"f": kind}


@api("cudaArrayGetInfo")
def information(call: ApiCall, handle: int) -> tuple[dict[str, int], dict[str, int], int]:
    array = call.get(CudaArray, handle)
    return channel_of(call, handle), dict(zip(("width", "height", "depth"), array.shape, strict=True)), array.flags


@api("cuArrayGetDescriptor cuArray3DGetDescriptor")
def descriptor(call: ApiCall, handle: int) -> dict[str, int]:
    array = call.get(CudaArray, handle)
    shape = dict(zip(("Width", "Height", "Depth"), array.shape, strict=True))
    return shape | {"Format": array.format, "NumChannels": array.channels, "Flags": array.flags}


def _create_mipmap(call: ApiCall, count: int, shape: Extent, array_format: int, channels: int, flags: int) -> int:
    levels: list[CudaArray] = []
    try:
        for level in range(max(1, min(count, max(shape).bit_length()))):
            width, height, depth = (size and max(size >> level, 1) for size in shape)
            smaller = (width, height, shape[2] if flags & _LAYERED else depth)
            levels.append(_create(call, smaller, array_format, channels, flags))
            levels[-1].is_level = True
    except StatusError:
        _discard(call, levels)
        raise
    mipmap = call.machine.add(MipmappedArray(levels))
    mipmap.owner = call.context
    return mipmap.handle


@api("cudaMallocMipmappedArray", unsafe=True)
def create_mipmap(call: ApiCall, channel: Struct, extent: Struct, count: int, flags: int) -> int:
    return _create_mipmap(call, count, *_runtime_arguments(channel, extent, flags))


@api("cuMipmappedArrayCreate", unsafe=True)
def create_described_mipmap(call: ApiCall, described: Struct, count: int) -> int:
    return _create_mipmap(call, count, *_driver_arguments(described))


@api("cudaGetMipmappedArrayLevel cuMipmappedArrayGetLevel")
def mipmap_level(call: ApiCall, handle: int, level: int) -> int:
    levels = call.get(MipmappedArray, handle).levels
    require(level < len(levels))
    return levels[level].handle


@api("cudaFreeMipmappedArray cuMipmappedArrayDestroy", unsafe=True)
def destroy_mipmap(call: ApiCall, handle: int) -> None:
    if handle or not call.runtime:
        mipmap = call.get(MipmappedArray, handle)
        call.drain(call.context)
        call.machine.remove(mipmap)
        _discard(call, mipmap.levels)


def _resource(call: ApiCall, resource: Struct) -> dict[str, Any]:
    """Check a resource's description, and keep what it names."""
    require(resource and _ARRAY <= resource.resType <= _PITCHED)
    if resource.resType == _ARRAY:
        array = call.get(CudaArray, resource.res.array.array if call.runtime else resource.res.array.hArray).handle
        named: dict[str, Any] = {"array": {"array": array, "hArray": array}}
    elif resource.resType == _MIPMAP:
        part = resource.res.mipmap
        mipmap = call.get(MipmappedArray, part.mipmap if call.runtime else part.hMipmappedArray).handle
        named = {"mipmap": {"mipmap": mipmap, "hMipmappedArray": mipmap}}
    else:
        name, sizes = (
            ("linear", "sizeInBytes") if resource.resType == _LINEAR else ("pitch2D", "width height pitchInBytes")
        )
        part = getattr(resource.res, name)
        require(_format_of(part.desc) if call.runtime else part.format)
        require(call.machine.memory.find(part.devPtr) and part.devPtr % TEXTURE_ALIGNMENT == 0)
        named = {name: {field: getattr(part, field) for field in ("devPtr", *sizes.split())}}
    return {"resType": resource.resType, "res": named}


def _sampling(call: ApiCall, resource: Struct, given: Struct) -> dict[str, Any]:
    fields = {name: getattr(given, name) for name in _SAMPLING.split()}
    if not call.runtime:
        flagged = {name: int(bool(given.flags & flag)) for name, flag in _FLAGS.items()}
        return fields | flagged | {"flags": given.flags, "readMode": int(not given.flags & _AS_INTEGER)}
    flagged = {name: getattr(given, name) for name in _FLAGS}
    array = call.machine.objects.get(resource.res.array.array) if resource.resType == _ARRAY else None
    as_integer = not given.readMode and not (isinstance(array, CudaArray) and ARRAY_FORMATS[array.format][0] == FLOAT)
    flags = sum(flag for name, flag in _FLAGS.items() if flagged[name]) + _AS_INTEGER * as_integer
    return fields | flagged | {"flags": flags, "readMode": given.readMode}


def _add(call: ApiCall, texture: Texture) -> int:
    texture.owner = call.context
    return call.machine.add(texture).handle


@api("cudaCreateTextureObject cuTexObjectCreate")
def create_texture(call: ApiCall, resource: Struct, sampling: Struct, view: Struct) -> int:
    require(sampling)
    return _add(call, Texture(_resource(call, resource), _sampling(call, resource, sampling)))


@api("cudaCreateSurfaceObject cuSurfObjectCreate")
def create_surface(call: ApiCall, resource: Struct) -> int:
    require(resource and resource.resType == _ARRAY)
    return _add(call, Surface(_resource(call, resource), {}))


@api("cudaDestroyTextureObject cuTexObjectDestroy cudaDestroySurfaceObject cuSurfObjectDestroy")
def destroy_texture(call: ApiCall, handle: int) -> None:
    if isinstance(texture := call.machine.objects.get(handle), Texture):  # CUDA ignores any other value
        call.machine.remove(texture)


@api("cudaGetTextureObjectResourceDesc cuTexObjectGetResourceDesc")
@api("cudaGetSurfaceObjectResourceDesc cuSurfObjectGetResourceDesc")
def resource_of(call: ApiCall, handle: int) -> dict[str, Any]:
    return call.get(Texture, handle).resource


@api("cudaGetTextureObjectTextureDesc cuTexObjectGetTextureDesc")
def sampling_of(call: ApiCall, handle: int) -> dict[str, Any]:
    return call.get(Texture, handle).sampling
