"""CUDA C++ to machine code, by NVRTC."""

from functools import lru_cache
from typing import Any, NamedTuple

from cuda.bindings import nvrtc

from ._handle import CudaHandle
from ._status import CudaError, check, succeeded


class Cubin(NamedTuple):
    image: bytes
    symbols: dict[str, bytes]  # The mangled name of each C++ name that was asked for.


@lru_cache(maxsize=256)
def compile_cubin(source: str, filename: str, names: tuple[str, ...], options: tuple[str, ...]) -> Cubin:
    """A cubin rather than PTX, since a driver refuses PTX from an NVRTC newer than itself."""
    created = nvrtc.nvrtcCreateProgram(source.encode(), filename.encode(), 0, [], [])
    with CudaHandle(check(created, f"read {filename}"), nvrtc.nvrtcDestroyProgram) as owner:
        program = owner.handle
        for name in names:
            check(nvrtc.nvrtcAddNameExpression(program, name.encode()), f"ask for {name}")
        compiled = nvrtc.nvrtcCompileProgram(program, len(options), [option.encode() for option in options])
        if not succeeded(compiled):
            log = _read(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog).decode(errors="replace")
            error = CudaError(f"could not compile {filename}", compiled[0])
            error.add_note(log.strip("\0\n"))
            raise error
        symbols = {name: check(nvrtc.nvrtcGetLoweredName(program, name.encode()), f"find {name}") for name in names}
        return Cubin(_read(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN), symbols)


def _read(program: Any, get_size: Any, get_bytes: Any) -> bytes:
    data = bytearray(check(get_size(program), "size NVRTC's output"))
    check(get_bytes(program, data), "read NVRTC's output")
    return bytes(data)
