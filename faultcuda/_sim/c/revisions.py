"""Which form of a function a symbol stands for. Each version's headers give one form the plain name."""

from cuda.bindings.driver import CUDA_VERSION

from faultcuda._catalog import signatures
from faultcuda._catalog.bindings import major_version, prototype
from faultcuda._errors import Unmodelled
from faultcuda._intercept.native.cuda12_symbols import CUDA_12_MARK
from faultcuda._sim.table import is_in_runtime

# The functions whose parameters have changed since CUDA 12.0: when, and the suffix that the new form has.
_REVISED = {
    name: (version, suffix)
    for (version, suffix), names in {
        (12020, "_v2"): "cuMemAdvise cuMemPrefetchAsync",
        (12030, "_v2"): "cuGraphAddDependencies cuGraphRemoveDependencies cuGraphAddNode cuGraphGetEdges "
        "cuGraphNodeGetDependencies cuGraphNodeGetDependentNodes cuStreamUpdateCaptureDependencies",
        (12030, "_v3"): "cuStreamGetCaptureInfo",
        (12050, "_v2"): "cuStreamGetCtx",
        (12050, "_v4"): "cuCtxCreate",
        (13000, "_v2"): "cuCtxGetDevice cuCtxSynchronize cuMemcpyBatchAsync",
        (13020, "_v2"): "cuLaunchHostFunc",
    }.items()
    for name in names.split()
}
_RENAMED = {"cuGraphInstantiateWithFlags": "cuGraphInstantiate"}


def symbol_for(name: str, version: int) -> str | None:
    """Return the symbol that cuGetProcAddress finds for a program of that version of CUDA, or None."""
    since, suffix = _REVISED.get(name, (0, ""))
    return name + (suffix if version >= since else "") if prototype(_RENAMED.get(name, name)) is not None else None


def declaration_of(symbol: str) -> tuple[str, int]:
    """Return a symbol's name in the table of signatures, and the major version of CUDA whose table that is.

    The symbol must come without the _ptsz or _ptds of a per-thread default stream. Raises Unmodelled for a form that
    the table lacks.
    """
    if CUDA_12_MARK in symbol:
        return _name_in_runtime_12(symbol.replace(CUDA_12_MARK, "")), 12
    return (symbol, 13) if is_in_runtime(symbol) else (_name_in_driver(symbol), major_version())


def _name_in_runtime_12(symbol: str) -> str:
    for name in symbol, symbol.partition("_")[0]:
        if (declared := signatures.prototype(name, 12)) and declared.symbol == symbol:
            return name
    raise Unmodelled(f"The simulator does not model CUDA 11's form of {symbol}. Build the program with CUDA 12 or 13.")


def _name_in_driver(symbol: str) -> str:
    name = _RENAMED.get(symbol) or symbol.partition("_")[0]
    since, suffix = _REVISED.get(name, (0, ""))
    only_the_new_form_is_declared = 0 < since <= CUDA_VERSION and prototype(name + suffix) is None
    if only_the_new_form_is_declared and symbol != name + suffix:
        raise Unmodelled(f"The simulator does not model CUDA 12's form of {name}. Build the program with CUDA 13.")
    return symbol if prototype(symbol) is not None else name
