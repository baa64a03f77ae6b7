"""The entry points that the runtime's stand-in has for CUDA 12, which gave some names another meaning.

Such a symbol has a mark after the function's name, as in `cudaMemAdvise_cu12_v2`. The others serve both versions.
"""

from collections.abc import Set
from functools import cache
from typing import Any

from faultcuda._catalog import RUNTIME, signatures
from faultcuda._catalog.signatures import Aggregate

CUDA_12_MARK = "_cu12"


def cuda12_symbols(exports: Set[str]) -> set[str]:
    """Return the marked symbols, given those that CUDA 13's runtime exports."""
    differing = {"cudaRuntimeGetVersion"}
    for name in signatures.function_names(RUNTIME.name):
        if (older := signatures.prototype(name, 12)) and _form(name, 12) != _form(name, 13):
            differing |= {name, older.symbol}
    symbols = set()
    for symbol in differing:
        stem, underscore, revision = symbol.partition("_")
        marked = stem + CUDA_12_MARK + underscore + revision
        symbols |= {marked, *(marked + suffix for suffix in ("_ptsz", "_ptds") if stem + suffix in exports)}
    return symbols


def _form(name: str, major: int) -> Any:
    declared = signatures.prototype(name, major)
    return declared and (declared.symbol, [(each.stars, _layout(each.base, major)) for each in declared.parameters])


@cache
def _layout(type_name: str, major: int) -> Any:
    meaning = signatures.definition(type_name, major)
    if isinstance(meaning, Aggregate):
        return [(each, _layout(each.base, major)) for each in meaning.fields]
    return _layout(meaning, major) if meaning else type_name
