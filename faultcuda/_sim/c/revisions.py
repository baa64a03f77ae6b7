"""Which form of a function a symbol stands for. Each version's headers give one form the plain name."""

from cuda.bindings.driver import CUDA_VERSION

from faultcuda._catalog import signatures
from faultcuda._catalog.bindings import major_version, prototype
from faultcuda._errors import Unmodelled
from faultcuda._intercept.native.cuda12_symbols import CUDA_12_MARK
from faultcuda._sim.cuda12_forms import REVISED
from faultcuda._sim.table import is_in_runtime

_RENAMED = {"cuGraphInstantiateWithFlags": "cuGraphInstantiate"}


def symbol_for(name: str, version: int) -> str | None:
    """Return the symbol that cuGetProcAddress finds for a program of that version of CUDA, or None."""
    since, suffix = REVISED.get(name, (0, ""))
    return name + (suffix if version >= since else "") if prototype(_RENAMED.get(name, name)) is not None else None


def declaration_of(symbol: str) -> tuple[str, int]:
    """Return a symbol's name in the table of signatures, and the major version of CUDA whose table that is.

    The symbol must come without the _ptsz or _ptds of a per-thread default stream. Raises Unmodelled for a form that
    the table lacks.
    """
    if CUDA_12_MARK in symbol:
        return _name_in_cuda_12(symbol.replace(CUDA_12_MARK, "")), 12
    if is_in_runtime(symbol):
        return symbol, 13
    name = _RENAMED.get(symbol) or symbol.partition("_")[0]
    since, suffix = REVISED.get(name, (0, ""))
    only_the_new_form_is_declared = 0 < since <= CUDA_VERSION and prototype(name + suffix) is None
    if only_the_new_form_is_declared and symbol != name + suffix:
        return _name_in_cuda_12(symbol), 12
    return symbol if prototype(symbol) is not None else name, major_version()


def _name_in_cuda_12(symbol: str) -> str:
    for name in symbol, symbol.partition("_")[0]:
        if (declared := signatures.prototype(name, 12)) and declared.symbol == symbol:
            return name
    raise Unmodelled(f"The simulator does not model this old form of {symbol}. Build the program with CUDA 13.")
