"""Modules and libraries."""

from os import fsdecode
from typing import Any

from faultcuda._sim.model.code import CodeLibrary, LibraryKernel, LoadedKernel, LoadedModule, compile_for
from faultcuda._sim.model.images import LARGEST_IMAGE, read_image
from faultcuda._sim.model.memory import Block
from faultcuda._sim.model.objects import Context
from faultcuda._sim.status import FILE_NOT_FOUND, INVALID_VALUE, NOT_FOUND, NOT_PERMITTED, StatusError, require
from faultcuda._sim.table import ApiCall, Needs, api

_ERROR_LOG, _ERROR_LOG_SIZE = 5, 6  # CUjit_option
_EMPTY = CodeLibrary(b".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry empty() { ret; }")
"""It stands for each kernel of a hollow thread, which may have no PTX."""


def read_file(path: bytes) -> bytes:
    try:
        with open(fsdecode(path), "rb") as file:
            return file.read(LARGEST_IMAGE)
    except OSError:
        raise StatusError(FILE_NOT_FOUND) from None


def _load(call: ApiCall, context: Context, image: bytes) -> LoadedModule:
    module = call.machine.add(LoadedModule(call.machine.memory, context, image))
    for function in module.functions.values():
        call.machine.add(function)
    return module


def _unload(call: ApiCall, module: LoadedModule) -> None:
    call.machine.scheduler.wait(call.machine.scheduler.unfinished(module.context))
    call.machine.remove(module, *module.functions.values())
    module.release()


def _named(things: dict[str, Any], name: bytes) -> Any:
    found = things.get(name.decode(errors="replace"))
    require(found, NOT_FOUND if name else INVALID_VALUE)
    return found


@api("cuModuleLoadData cuModuleLoadFatBinary")
def load(call: ApiCall, image: int) -> int:
    return _load(
        call, call.context, _EMPTY.image if call.thread.hollow else read_image(call.machine.host, image)
    ).handle


@api("cuModuleLoadDataEx")
def load_with_options(call: ApiCall, image: int, count: int, options: list[int], values: list[int]) -> int:
    try:
        return load(call, image)
    except StatusError as error:
        given = dict(zip(options[:count], values, strict=False))
        if error.outputs and given.get(_ERROR_LOG) and given.get(_ERROR_LOG_SIZE):
            room = min(given[_ERROR_LOG_SIZE], getattr(given[_ERROR_LOG], "size", 1 << 20))
            log = bytearray(error.outputs.encode()[: room - 1] + b"\0")
            call.machine.host.write(given[_ERROR_LOG], memoryview(log))
        raise


@api("cuModuleLoad")
def load_file(call: ApiCall, path: bytes) -> int:
    return _load(call, call.context, read_file(path)).handle


@api("cuModuleUnload", unsafe=True)
def unload(call: ApiCall, handle: int) -> None:
    module = call.get(LoadedModule, handle)
    require(module.library is None, NOT_PERMITTED)
    _unload(call, module)


@api("cuModuleGetFunction")
def function_of(call: ApiCall, handle: int, name: bytes) -> int:
    return int(_named(call.get(LoadedModule, handle).functions, b"empty" if call.thread.hollow else name).handle)


@api("cuModuleGetGlobal")
def variable_of(call: ApiCall, handle: int, name: bytes) -> tuple[int, int]:
    module = call.get(LoadedModule, handle)
    require(name.decode(errors="replace") not in module.functions)
    block: Block = _named(module.variables, name)
    return block.base, block.size


@api("cuModuleGetFunctionCount")
def function_count(call: ApiCall, handle: int) -> int:
    return len(call.get(LoadedModule, handle).functions)


@api("cuModuleEnumerateFunctions")
def functions_of(call: ApiCall, room: int, handle: int) -> list[int]:
    return [function.handle for function in call.get(LoadedModule, handle).functions.values()][:room]


@api("cuModuleGetLoadingMode", needs=Needs.NOTHING)
def loading_mode(call: ApiCall) -> int:
    return 2  # lazy


def _load_library(call: ApiCall, image: bytes) -> int:
    return call.machine.add(CodeLibrary(image)).handle


def _kernels(call: ApiCall, handle: int) -> dict[str, LibraryKernel]:
    """Return a library's kernels by name. Loading is lazy, so this is where a bad image shows."""
    library = call.get(CodeLibrary, handle)
    if not library.kernels:
        code = compile_for(library.image, call.machine.devices[0].capability)
        library.kernels = {
            name: call.machine.add(LibraryKernel(library, kernel)) for name, kernel in code.kernels.items()
        }
    return library.kernels


@api("cudaLibraryLoadData cuLibraryLoadData", needs=Needs.DRIVER)
def load_library(call: ApiCall, image: int, *options: Any) -> int:
    return _load_library(call, read_image(call.machine.host, image))


@api("cudaLibraryLoadFromFile cuLibraryLoadFromFile", needs=Needs.DRIVER)
def load_library_file(call: ApiCall, path: bytes, *options: Any) -> int:
    return _load_library(call, read_file(path))


@api("cudaLibraryUnload cuLibraryUnload", needs=Needs.DRIVER, unsafe=True)
def unload_library(call: ApiCall, handle: int) -> None:
    library = call.get(CodeLibrary, handle)
    call.machine.remove(library, *library.kernels.values())
    for module in library.modules.values():
        _unload(call, module)


def module_in(call: ApiCall, library: CodeLibrary, context: Context) -> LoadedModule:
    module = library.modules.get(context)
    if module is None or module.handle not in call.machine.objects:  # the context may have been reset
        try:
            module = library.modules[context] = _load(call, context, library.image)
        except StatusError as refusal:
            library.explain(refusal)
            raise
        module.library = library
    return module


def function_in(call: ApiCall, handle: int, context: Context | None = None) -> LoadedKernel:
    """Return a CUfunction, or a CUkernel's function in a context, which is the current one unless given."""
    kernel = call.machine.objects.get(handle)
    if isinstance(kernel, LibraryKernel) and call.thread.hollow:
        return module_in(call, _EMPTY, context or call.context).functions["empty"]
    if isinstance(kernel, LibraryKernel):
        return module_in(call, kernel.library, context or call.context).functions[kernel.kernel.name]
    return call.get(LoadedKernel, handle)


@api("cuLibraryGetModule")
def module_of(call: ApiCall, handle: int) -> int:
    return module_in(call, call.get(CodeLibrary, handle), call.context).handle


@api("cudaLibraryGetKernel cuLibraryGetKernel", needs=Needs.DRIVER)
def kernel_of(call: ApiCall, handle: int, name: bytes) -> int:
    return int(_named(_kernels(call, handle), name).handle)


@api("cudaLibraryGetKernelCount cuLibraryGetKernelCount", needs=Needs.DRIVER)
def kernel_count(call: ApiCall, handle: int) -> int:
    return len(_kernels(call, handle))


@api("cudaLibraryEnumerateKernels cuLibraryEnumerateKernels", needs=Needs.DRIVER)
def kernels_of(call: ApiCall, room: int, handle: int) -> list[int]:
    return [kernel.handle for kernel in _kernels(call, handle).values()][:room]


@api("cudaLibraryGetGlobal cuLibraryGetGlobal")
def library_variable(call: ApiCall, handle: int, name: bytes) -> tuple[int, int]:
    return variable_of(call, module_of(call, handle), name)


@api("cudaLibraryGetManaged cuLibraryGetManaged")
def managed_variable(call: ApiCall, handle: int, name: bytes) -> tuple[int, int]:
    base, size = library_variable(call, handle, name)
    require(call.machine.memory.blocks[base].is_managed, NOT_FOUND)
    return base, size
