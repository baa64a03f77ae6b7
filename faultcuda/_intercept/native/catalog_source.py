"""The catalog and the limits of a fault as C source, so that C states none of them a second time."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache

from faultcuda._catalog import (
    CHANNEL_BYTES,
    KINDS,
    LIBRARIES,
    PER_THREAD_STREAM,
    REDIRECTED,
    SIZE_ROLES,
    Effect,
    Function,
    Library,
    NodeType,
    Role,
    describe,
    find_error,
    signatures,
    status,
    unversioned,
)
from faultcuda._catalog.functions import FUNCTIONS_BY_LIBRARY
from faultcuda._faults import MAX_BAD_RELEASES, MAX_FIRINGS, MAX_REAL_ERRORS, MAX_RULES

from .stack_words import integer_word, stack_words

_MOST_STACK_WORDS = 32  # For a function that has a row, and no signature.

Exports = Mapping[Library, Iterable[str]]
"""What each library exports, beyond the functions that have a row."""


def header(symbols: Exports) -> str:
    """Return the constants."""
    constants = {
        **{name: effect.value for name, effect in Effect.__members__.items()},
        **{f"kind_{name}": index for index, name in enumerate(KINDS)},
        **{f"library_{library.name}": index for index, library in enumerate(LIBRARIES)},
        **{f"factor_{role}": index for index, role in enumerate(SIZE_ROLES)},
        **{f"node_{each.name}": each.value for each in NodeType},
        "not_found": status.NOT_FOUND,
        "out_of_memory": find_error("oom").number,
        "not_ready": status.NOT_READY,
        "per_thread_stream": PER_THREAD_STREAM,
        "max_rules": MAX_RULES,
        "max_firings": MAX_FIRINGS,
        "max_bad_releases": MAX_BAD_RELEASES,
        "max_real_errors": MAX_REAL_ERRORS,
        "library_count": len(LIBRARIES),
        "export_count": len(_exports()[0]),
        "function_count": len(_libraries_by_function(symbols)),
        "format_count": max(CHANNEL_BYTES) + 1,
    }
    return "enum {\n" + "".join(f"    {name.upper()} = {value},\n" for name, value in constants.items()) + "};\n"


def tables(symbols: Exports) -> str:
    """Return the arrays that shim.h declares."""
    kinds = (
        f"{{{kind.bad_release}, {{{_listed(sorted(kind.refusals))}}}, "
        f"{kind.counted:d}, {kind.lasting:d}, {kind.in_context:d}, {kind.forgiving:d}, "
        f"{kind.is_int:d}, {kind.released_by_address:d}}}"
        for kind in KINDS.values()
    )
    functions = (_row(describe(name), library) for name, library in sorted(_libraries_by_function(symbols).items()))
    arrays = {
        "const struct library libraries": map(_library, LIBRARIES),
        "const struct export exports": _exports()[0],
        "const struct function library_rows": _exports()[1],
        "const unsigned char channel_bytes": (CHANNEL_BYTES.get(each, 1) for each in range(max(CHANNEL_BYTES) + 1)),
        "struct kind kinds": kinds,
        "const struct function functions": functions,
    }
    return '#include "shim.h"\n' + "".join(f"{name}[] = {{{_listed(items)}}};\n" for name, items in arrays.items())


def _listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


def _libraries_by_function(symbols: Exports) -> dict[str, Library]:
    return {
        unversioned(name): library
        for library, functions in FUNCTIONS_BY_LIBRARY.items()
        for name in (*functions, *symbols.get(library, ()))
        if not library.is_redirected
    }


def _library(library: Library) -> str:
    stems = [f'"{stem}"' for stem in library.file_stems if library.is_redirected] or ["NULL"]
    after_fault, async_error = (find_error(name).status_in(library) for name in ("illegal_address", "async_error"))
    texts = f'"{library.name}", {{{_listed(stems)}}}, "{library.stream_getter}"'
    return f"{{{texts}, {library.keeps_last_error:d}, {after_fault}, {library.errors.in_progress}, {async_error}}}"


@cache
def _exports() -> tuple[list[str], list[str]]:
    """Return the redirected libraries' symbols, and the few distinct rows that they have."""
    rows = [
        _row(Function("", effects=describe(each.name).effects & Effect.needs_no_device), each) for each in LIBRARIES
    ]
    exports = {}
    for library in REDIRECTED.values():
        declared, major = signatures.prototypes_by_symbol(library.name), signatures.MAJOR_VERSIONS[0]
        undeclared = FUNCTIONS_BY_LIBRARY[library].keys() - map(unversioned, declared)
        for symbol in *declared, *undeclared:
            name, prototype = unversioned(symbol), declared.get(symbol)
            is_left_alone = prototype and prototype.returns != library.status_type
            if prototype and is_left_alone and any(each.base.endswith("Descr_t") for each in prototype.parameters):
                continue  # As a function that the table lacks, it is kept from the simulator's descriptors.
            row = _row(replace(describe(name), name=""), library)
            rows += [row] * (row not in rows[len(LIBRARIES) :])
            words = stack_words(prototype, major, library.name) if prototype else _MOST_STACK_WORDS
            report = integer_word(prototype, library.report_parameter) if prototype else -1
            index = -1 if is_left_alone else rows.index(row, len(LIBRARIES))
            exports[symbol] = f'\n    {{"{symbol}", {len(name)}, {words}, {report}, {index}}}'
    return [exports[symbol] for symbol in sorted(exports)], rows


def _row(function: Function, library: Library) -> str:
    roles = function.arguments

    def position(*wanted: str) -> int:
        return next((index for index, role in enumerate(roles) if role in wanted or role[0] in wanted), -1)

    kind, handle = function.acquires or function.releases, position("+", "=", "-")
    factors = [f"{{{index}, FACTOR_{role.upper()}}}" for index, role in enumerate(roles) if role in SIZE_ROLES]
    fields = {
        "name": f'"{function.name}"',
        "family": f'"{function.family or ""}"',
        "library": LIBRARIES.index(library),
        "effects": function.effects.value,
        "kind": f"&kinds[KIND_{kind.name.upper()}]" if kind else "NULL",
        "role": f"'{roles[handle][0]}'" if kind else 0,
        "handle": handle,
        **{
            role.value: position(role)
            for role in (Role.COUNT, Role.STREAM, Role.KERNEL, Role.GRAPH, Role.LAUNCH_CONFIG)
        },
        "first_is_output": int(position("+", Role.OUTPUT) == 0),
        "factor_count": len(factors),
        "factors": f"{{{_listed(factors or ['{0}'])}}}",
    }
    return f"\n    {{{_listed(f'.{name} = {value}' for name, value in fields.items())}}}"
