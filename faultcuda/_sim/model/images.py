"""Reads what a program loads (PTX, a cubin or a fat binary), and finds the PTX that a device would run."""

import re
from collections.abc import Iterator
from struct import error as StructError
from struct import unpack_from
from typing import NamedTuple

from faultcuda._errors import Unmodelled
from faultcuda._sim.host import Host, SizedAddress
from faultcuda._sim.model.cuobjdump import extract
from faultcuda._sim.status import INVALID_IMAGE, NO_BINARY_FOR_GPU, StatusError, require
from faultcuda._sim.targets import Capability, Target

LARGEST_IMAGE = 1 << 30
_ELF, _FATBIN, _FATBIN_WRAPPER = b"\x7fELF", b"\x50\xed\x55\xba", b"\xb1\x43\x62\x46"
_LINKED = 2  # a wrapper's version
_UNITS = b"\x7funits"  # our own mark, before several fat binaries in a row
_CUDA_MACHINE = 190
_PTX_SECTION = b".nv_debug_ptx_txt"
_PTX_ENTRY, _COMPRESSED = 1, 0xA000
_SUFFIXES = {0x100000: "a", 0x200000: "f"}  # by an entry's flag
# libcudadevrt is linked in unasked. Its functions need the driver's own, so a kernel that calls one is refused.
_DEVICE_RUNTIME = re.compile(rb"__cudaCDP2LaunchDeviceV2\s*\([^)]*\)\s*\{")
_sources: dict[bytes, bytes] = {}


def remember(image: bytes, ptx: bytes) -> None:
    """Say which PTX a cubin or a fat binary was made from, so that the simulator can run it."""
    image = bytes(image)
    _sources[image[: _binary_size(image)]] = bytes(ptx).partition(b"\0")[0]


def read_image(host: Host, address: int) -> bytes:
    """Return the image at an address. Text ends at a zero, and a binary's header gives its size."""
    require(address)
    if isinstance(address, SizedAddress):
        return bytes(host.read(address, address.size))
    text = host.read_text(address)
    if text.startswith(_FATBIN_WRAPPER):
        version, image, units = unpack_from("<4xIQQ", host.read(address, 24))
        return _read_linked(host, image, units) if version == _LINKED else read_image(host, image)
    if text.startswith((_ELF, _FATBIN)):
        return bytes(host.read(address, _binary_size(bytes(host.read(address, 64)))))
    return text


def _read_linked(host: Host, image: int, table: int) -> bytes:
    """Return the fat binary that -rdc linked, which has only machine code, and after it those of its units."""
    addresses = [image]
    while address := unpack_from("Q", host.read(table + 8 * (len(addresses) - 1), 8))[0]:
        addresses.append(address)
    return _UNITS + b"".join(read_image(host, each) for each in addresses)


def _binary_size(header: bytes) -> int:
    require(len(header) >= 64, INVALID_IMAGE)
    if header.startswith(_ELF):
        segments_at, sections_at, _, _, segment, segments, section, sections = unpack_from("<QQIHHHHH", header, 32)
        size: int = max(segments_at + segment * segments, sections_at + section * sections)
    else:
        size = sum(unpack_from("<HQ", header, 6))
    require(size <= LARGEST_IMAGE, INVALID_IMAGE)
    return size


def ptx_of(image: bytes, capability: Capability) -> bytes:
    """Return the PTX to run. A StatusError's outputs may say why a device of that capability would refuse the image."""
    if image.startswith(_UNITS):
        linked, *units = _fat_binaries_in(image)
        ptx = _from_units(linked, units, capability)
    elif image.startswith((_ELF, _FATBIN)):
        size = _binary_size(image)
        require(64 <= size <= len(image), INVALID_IMAGE)
        ptx = (_from_lone_cubin if image.startswith(_ELF) else _from_fatbin)(image[:size], capability)
    else:
        ptx = image.partition(b"\0")[0]
        require(re.match(rb"(?>(?:\s|//[^\n]*+|/\*.*?\*/)*)\.version", ptx, re.DOTALL), INVALID_IMAGE)
    if not ptx:
        what = "a unit that was linked into this image" if image.startswith(_UNITS) else "this image"
        raise Unmodelled(
            f"The simulator runs PTX, and {what} has only machine code or LTO-IR. Build it with PTX too, as "
            "`nvcc -arch=sm_90` does, or with -lineinfo, or compile it with NVRTC in this process."
        )
    return ptx


def _fat_binaries_in(image: bytes) -> Iterator[bytes]:
    start = len(_UNITS)
    while start < len(image):
        size = _binary_size(image[start : start + 64].ljust(64))
        require(size, INVALID_IMAGE)
        yield image[start : start + size]
        start += size


def _from_units(linked: bytes, units: list[bytes], capability: Capability) -> bytes:
    """Return the units' PTX as one module, or else what the image that was linked from them holds."""
    # With no machine code to link, the driver would compile and link the units' PTX.
    is_linked = any(each.runs_on(capability) for each in _entries(linked))
    texts = []
    for unit in units:
        if not is_linked:
            _require_code(unit, capability)
        texts.append(_ptx_in_fatbin(unit, capability))
    if all(texts):
        return _link([text for text in texts if not _DEVICE_RUNTIME.search(text)])
    return _ptx_in_fatbin(linked, capability)


def _from_lone_cubin(image: bytes, capability: Capability) -> bytes:
    require(unpack_from("<H", image, 18)[0] == _CUDA_MACHINE, INVALID_IMAGE)
    require(_cubin_target(image).machine_code_runs_on(capability), NO_BINARY_FOR_GPU)
    return _from_cubin(image)


def _cubin_target(image: bytes) -> Target:
    return Target(image[49] if image[8] >= 8 else image[48])  # it moved within the flags at ABI version 8


def _from_cubin(image: bytes) -> bytes:
    """Return the PTX that a cubin was made from. With -lineinfo or -G it holds each unit's, a string a line."""
    if image in _sources or not image.startswith(_ELF) or _PTX_SECTION not in image:
        return _sources.get(image, b"")
    units = [text.replace(b"\0", b"\n") for name, text in _sections(image) if name.startswith(_PTX_SECTION)]
    return _link(units)


def _link(units: list[bytes]) -> bytes:
    if len(units) < 2:
        return b"".join(units)
    from faultcuda._sim import ptx

    return ptx.link_modules([unit.decode(errors="replace") for unit in units]).encode()


def _sections(image: bytes) -> list[tuple[bytes, bytes]]:
    """Each section's name and contents."""
    from faultcuda._intercept.native.elf import read_sections

    try:
        return [(name.encode(), bytes(contents)) for name, _, contents in read_sections(image)]
    except ValueError:
        raise StatusError(INVALID_IMAGE) from None


def _from_fatbin(image: bytes, capability: Capability) -> bytes:
    _require_code(image, capability)
    return _ptx_in_fatbin(image, capability)


def _require_code(image: bytes, capability: Capability) -> None:
    entries = list(_entries(image))
    if not any(each.runs_on(capability) for each in entries):
        targets = sorted({each.target for each in entries})
        require(targets, NO_BINARY_FOR_GPU)
        built, device, cure = ", ".join(map(str, targets)), "{}{}".format(*capability), targets[-1].capability
        why = f"it was built for {built}, and the simulated GPU is sm_{device}."
        raise StatusError(NO_BINARY_FOR_GPU, f"{why} To simulate another, give --sim-capability={cure[0]}.{cure[1]}.")


def _ptx_in_fatbin(image: bytes, capability: Capability) -> bytes:
    return _sources.get(image) or next(filter(None, _candidates(image, capability)), b"")


def _candidates(image: bytes, capability: Capability) -> Iterator[bytes]:
    """Yield the PTX that could stand for a fat binary's code on a device, with the best and the cheapest first."""
    entries = sorted(_entries(image), reverse=True)
    usable = [each for each in entries if each.runs_on(capability)]
    for each in usable:
        if not each.is_compressed:
            yield each.payload.partition(b"\0")[0] if each.is_ptx else _from_cubin(each.payload)
    texts = extract(image, "ptx") if any(each.is_ptx for each in entries) else []
    by_target = sorted((Target.of_ptx(text), text) for text in texts)
    yield from (text for target, text in reversed(by_target) if target.ptx_runs_on(capability))
    if any(each.is_compressed and not each.is_ptx for each in usable):
        cubins = sorted(extract(image, "elf"), key=_cubin_target, reverse=True)
        yield from (_from_cubin(each) for each in cubins if _cubin_target(each).machine_code_runs_on(capability))
    # The device would run the machine code. PTX for a later one, as -arch=all leaves, comes from the same source.
    yield from (text for target, text in by_target if not target.suffix)


class _Entry(NamedTuple):
    """One of the forms in which a fat binary holds its code."""

    target: Target
    is_ptx: bool
    is_compressed: bool
    payload: bytes

    def runs_on(self, device: Capability) -> bool:
        return self.target.ptx_runs_on(device) if self.is_ptx else self.target.machine_code_runs_on(device)


def _entries(image: bytes) -> Iterator[_Entry]:
    (offset,) = unpack_from("<H", image, 6)
    while offset < len(image):
        try:
            kind, header, size, architecture, flags = unpack_from("<H2xIQ12xI8xQ", image, offset)
        except StructError:
            raise StatusError(INVALID_IMAGE) from None
        require(header, INVALID_IMAGE)
        offset += header + size
        target = Target(architecture, next((suffix for flag, suffix in _SUFFIXES.items() if flags & flag), ""))
        yield _Entry(target, kind == _PTX_ENTRY, bool(flags & _COMPRESSED), image[offset - size : offset])
