"""The linker. Its result is PTX again, which loads just as a cubin would."""

from typing import Any

from faultcuda._errors import Unmodelled
from faultcuda._sim.api.modules import read_file
from faultcuda._sim.model.code import parse_for
from faultcuda._sim.model.images import LARGEST_IMAGE, ptx_of
from faultcuda._sim.model.objects import Object
from faultcuda._sim.status import INVALID_SOURCE, StatusError, require
from faultcuda._sim.table import ApiCall, api
from faultcuda._sim.targets import Target

_ARCHIVE = b"!<arch>\n"


class Link(Object):
    def __init__(self) -> None:
        super().__init__()
        self.units: list[str] = []


@api("cuLinkCreate")
def create(call: ApiCall, count: int, options: list[int], values: list[int]) -> int:
    require(call.context)
    return call.machine.add(Link()).handle


def _add(call: ApiCall, handle: int, image: bytes) -> None:

    link, capability = call.get(Link, handle), call.context.device.capability
    if image.startswith(_ARCHIVE):
        if b"cuda_device_runtime.o" not in image:  # cudadevrt, whose functions are refused only if a kernel calls them
            raise Unmodelled("The simulator cannot link a static library. Add its PTX, or run this on a GPU.")
        return
    text = ptx_of(image, capability)
    if not image.startswith(text) and not Target.of_ptx(text).ptx_runs_on(capability):
        raise Unmodelled(f"The simulator cannot link a binary whose only PTX is for {Target.of_ptx(text)}.")
    link.units.append(text.decode(errors="replace"))
    try:
        parse_for(link.units[-1], capability)
    except StatusError:
        link.units.pop()
        raise
    _joined(link)


def _joined(link: Link) -> str:
    from faultcuda._sim import ptx

    try:
        ptx.PtxModule(text := ptx.link_modules(link.units))
    except ptx.InvalidPtx:  # something is defined twice
        raise StatusError(INVALID_SOURCE) from None
    return text


@api("cuLinkAddData")
def add_data(call: ApiCall, handle: int, kind: int, data: int, size: int, *options: Any) -> None:
    require(size <= getattr(data, "size", LARGEST_IMAGE))
    _add(call, handle, bytes(call.machine.host.read(data, size)))


@api("cuLinkAddFile")
def add_file(call: ApiCall, handle: int, kind: int, path: bytes, *options: Any) -> None:
    _add(call, handle, read_file(path))


@api("cuLinkComplete")
def complete(call: ApiCall, handle: int) -> tuple[int, int]:
    from faultcuda._sim import ptx

    link, host = call.get(Link, handle), call.machine.host
    require(link.units)
    text = _joined(link)
    require(not ptx.undefined_functions(ptx.PtxModule(text)), INVALID_SOURCE)
    image = bytearray(text.encode() + b"\0")
    host.write(address := host.allocate(len(image)), memoryview(image))
    return address, len(image)


@api("cuLinkDestroy")
def destroy(call: ApiCall, handle: int) -> None:
    call.machine.remove(call.get(Link, handle))
