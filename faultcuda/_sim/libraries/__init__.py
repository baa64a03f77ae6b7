"""cuBLAS and the other libraries. Each is imported when it is first called.

calls.py       reads a call's arguments, and finds the routine that answers it
precisions.py  the types of elements
operands.py    arrays in device memory, and the work that computes on them in a stream
handles.py     handles, descriptors and their settings, for every library
lapack.py      the factorizations that cuSOLVER and cuBLAS's batched functions share
The rest are named after their libraries.
"""

from functools import cache
from importlib import import_module
from importlib.util import find_spec

from faultcuda._catalog import Effect, Library, describe, status_error, unversioned
from faultcuda._errors import Unmodelled
from faultcuda._sim.libraries import handles
from faultcuda._sim.libraries.calls import Implementation, LibraryCall, Refusal, Signature, find_routine
from faultcuda._sim.status import ILLEGAL_ADDRESS, OUT_OF_MEMORY, StatusError
from faultcuda._sim.table import ApiCall, ApiFunction, Needs, perform


@cache
def prepare(library: Library, symbol: str) -> tuple[Signature, Implementation]:
    """Raises Unmodelled."""
    if find_spec(module := f"{__name__}.{library.name}"):
        import_module(module)
    name, signature = unversioned(symbol), Signature.of(library, symbol)
    implementation = signature and (find_routine(name) or handles.routine_for(name))
    if not (signature and implementation):
        raise Unmodelled(f"The simulator does not model {name}. Run this on a GPU.")
    return signature, implementation


def needs_device(symbol: str) -> bool:
    return Effect.survives_sticky not in describe(unversioned(symbol)).effects


def answer(library: Library, symbol: str, words: bytes, floats: bytes) -> int:
    """Perform a call, and return the library's status."""
    signature, implementation = prepare(library, symbol)

    def run(cuda: ApiCall) -> int:
        cuda.runtime = True  # Each library has a copy of the runtime, and so a last error, of its own.
        try:
            if needs_device(symbol):
                cuda.prepare(Needs.CONTEXT)
                cuda.require_health()
            implementation(LibraryCall(cuda, signature, words, floats))
        except Refusal as refusal:
            return refusal.status
        except StatusError as error:
            return translate(error.status, library, symbol)
        return library.success

    return int(perform(ApiFunction(run, symbol, Needs.NOTHING, False, True), ())[1])


def translate(status: int, library: Library, symbol: str) -> int:
    """Return what a library's function reports when CUDA gives it an error."""
    if status != OUT_OF_MEMORY and describe(unversioned(symbol)).family == "create":
        return library.errors.short_names.get("not_initialized", library.errors.fallback)
    return status_error(status if status == OUT_OF_MEMORY else ILLEGAL_ADDRESS).status_in(library)
