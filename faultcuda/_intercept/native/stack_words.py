"""How much of its caller's stack each function's arguments can take, which is what csrc/forward.c copies.

The figures hold for the calling conventions of both x86-64 and AArch64. Too large a figure costs only time.
"""

import re
from functools import cache

from faultcuda._catalog import signatures
from faultcuda._catalog.signatures import Aggregate, Declarator, Prototype

_INTEGER_REGISTERS = 6  # AArch64 has more.
_KEPT_WORDS = 16  # In a `struct call`.
_NONE = -1


@cache
def stack_words_header() -> str:
    """Return C's initializers for a table of each function's name, stack words and stream, sorted by name."""
    most: dict[str, int] = {}
    streams: dict[str, int] = {}
    for major in signatures.MAJOR_VERSIONS:
        for declared in signatures.prototypes(major):
            name = declared.name.partition("_")[0]  # A hook's name has no suffix such as _v2.
            most[name] = max(most.get(name, 0), stack_words(declared, major))
            word = _stream_word(declared, major)
            streams[name] = word if streams.get(name, word) == word else _NONE  # Its revisions must agree.
    return "".join(f'{{"{name}", {words}, {streams[name]}}},\n' for name, words in sorted(most.items()))


def _stream_word(declared: Prototype, major: int) -> int:
    """Return which of a call's integer words is its stream, as far as the arguments before it take one each."""
    for index, each in enumerate(declared.parameters[:_KEPT_WORDS]):
        if not each.stars and each.base in ("CUstream", "cudaStream_t"):
            return index
        meaning = "void*" if each.stars else signatures.resolve(each.base, major)
        if isinstance(meaning, Aggregate) or meaning in ("float", "double"):
            break
    return _NONE


def integer_word(declared: Prototype, pattern: str) -> int:
    """Return which integer word holds the last parameter whose type and name match. No struct may come before it."""
    integers = [each for each in declared.parameters if each.stars or each.base not in ("float", "double")]
    matches = (index for index, each in enumerate(integers) if re.fullmatch(pattern, f"{each.base} {each.name}"))
    return max(matches, default=_NONE)


def stack_words(declared: Prototype, major: int, library: str = "") -> int:
    """Return an upper bound on the 8-byte words that a call passes on the stack."""
    types = ["void*" if each.stars else signatures.resolve(each.base, major, library) for each in declared.parameters]
    integers = sum(isinstance(each, str) and each not in ("float", "double") for each in types)
    padding = sum(isinstance(each, Aggregate) for each in types)
    result_address = isinstance(signatures.resolve(declared.returns, major, library), Aggregate)
    words = sum(_words(each, major, library) for each in declared.parameters)
    return words + padding + result_address - min(integers, _INTEGER_REGISTERS)


def _words(value: Declarator, major: int, library: str = "") -> int:
    """Return the size of a parameter or a field, as if each of its scalars took a whole word."""
    meaning = "void*" if value.stars else signatures.resolve(value.base, major, library)
    if isinstance(meaning, str):
        return value.length or 1
    fields = [_words(each, major, library) for each in meaning.fields]
    return (value.length or 1) * (max(fields) if meaning.is_union else sum(fields))
