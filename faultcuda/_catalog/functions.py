"""The libraries' rows as objects."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property

from . import bindings, signatures
from .libraries import LIBRARIES, REDIRECTED
from .library import FAMILY_EFFECTS, SIZE_ROLES, Effect, Kind, Library, Role

ANY = "any"
FAMILIES = (*FAMILY_EFFECTS, ANY)
KINDS = {kind.name: kind for library in LIBRARIES for kind in library.handles}

_NO_EFFECT = Effect(0)
_SUFFIXES = re.compile(r"(_(v\d+|64|ptsz|ptds|cu12))+$")
_FILE_NAMES = [(re.compile(rf"({'|'.join(each.file_stems)})[._-]"), each) for each in REDIRECTED.values()]


@dataclass(frozen=True, eq=False)
class Function:
    name: str
    family: str | None = None
    arguments: tuple[str, ...] = ()
    """The roles of its leading C arguments, as its row spells them."""
    effects: Effect = _NO_EFFECT

    @cached_property
    def can_fail(self) -> bool:
        return Effect.infallible not in self.effects

    @cached_property
    def unversioned_name(self) -> str:
        return unversioned(self.name)

    @property
    def is_question(self) -> bool:
        """Whether it only reads or notes something on the host, and so does not fail in a running program."""
        return Effect.survives_sticky in self.effects and Effect.may_be_refused not in self.effects

    @property
    def is_poll(self) -> bool:
        """Whether it asks how queued work is getting on. How often a program does so depends on timing."""
        return self.family is None and bool(self.effects & (Effect.synchronizes | Effect.reads_async_error))

    @property
    def acquires(self) -> Kind | None:
        return self._kind("+=")

    @property
    def releases(self) -> Kind | None:
        return self._kind("-")

    @property
    def acquires_in_context(self) -> bool:
        """Whether what it acquires is released when the current context ends."""
        return bool(self.acquires and self.acquires.in_context) and Effect.outlives_context not in self.effects

    @property
    def inputs(self) -> list[str]:
        """The roles of cuda-python's arguments, which leave the outputs out."""
        return [role for role in self.arguments if role != Role.OUTPUT and role[0] != "+"]

    def input_position(self, *roles: str) -> int | None:
        """Return where the first of these roles stands among `inputs`. A sign stands for any handle with that sign."""
        return next((index for index, role in enumerate(self.inputs) if role in roles or role[0] in roles), None)

    def _kind(self, signs: str) -> Kind | None:
        return next((KINDS[role[1:]] for role in self.arguments if role[0] in signs), None)


def unversioned(name: str) -> str:
    """Return a function's name without `_v2`, `_ptsz` and the like."""
    return _SUFFIXES.sub("", name) if "_" in name else name


def _effects_by_pattern(name: str) -> Effect:
    own = [each for each in REDIRECTED.values() if each.has_prefix_of(name)]
    libraries = own or [each for each in LIBRARIES if not each.is_redirected]
    patterns = (pair for each in libraries for pair in each.effects_by_pattern.items())
    return Effect(sum({effect.value for effect, pattern in patterns if re.match(pattern, name)}))


def _completed(function: Function) -> Function:
    """What a library does on the host goes on working after a sticky error."""
    effects, kind = function.effects | _effects_by_pattern(function.name), function.acquires
    uses_device = Effect.queues_work in effects or (kind and kind.in_context)
    if not uses_device and any(each.has_prefix_of(function.name) for each in REDIRECTED.values()):
        effects |= Effect.survives_sticky
    return replace(function, effects=effects)


def _read_rows(library: Library) -> Iterator[Function]:
    for family, rows in library.functions.items():
        for names, arguments, *words in rows:
            roles = tuple(arguments.split())
            effects = FAMILY_EFFECTS[family] if family else _NO_EFFECT
            for word in "".join(words).split():
                effects |= Effect[word]
            if Effect.infallible in effects:
                effects |= Effect.survives_sticky
            if library.answers_empty_requests and Role.STREAM not in roles and not set(roles).isdisjoint(SIZE_ROLES):
                effects |= Effect.survives_sticky_if_empty
            yield from (_completed(Function(name, family, roles, effects)) for name in names.split())


FUNCTIONS_BY_LIBRARY = {library: {each.name: each for each in _read_rows(library)} for library in LIBRARIES}
FUNCTIONS = {name: each for functions in FUNCTIONS_BY_LIBRARY.values() for name, each in functions.items()}
"""The functions that have a row."""


@cache
def describe(name: str) -> Function:
    """Return any function. One with no row has no family, but is still traced and can be failed."""
    return FUNCTIONS.get(name) or _completed(Function(name))


@cache
def library_of(name: str) -> Library:
    """Return the library that has a function, going by its rows, its Python module or its table of signatures."""
    for library, functions in FUNCTIONS_BY_LIBRARY.items():
        if name in functions:
            return library
    if redirected := redirected_library_of(name):
        return redirected
    module = bindings.functions()[name].__module__ if name in bindings.functions() else None
    for library in (each for each in LIBRARIES if not each.is_redirected):
        if library.python_module == module or (not module and unversioned(name) in _declared_names(library)):
            return library
    raise LookupError(f"No library of the catalog has {name}.")


@cache
def redirected_library_of(name: str) -> Library | None:
    """Return the library that has a function, unless that is the driver or the runtime."""
    candidates = (
        each for each in REDIRECTED.values() if name in FUNCTIONS_BY_LIBRARY[each] or each.has_prefix_of(name)
    )
    return next((each for each in candidates if unversioned(name) in _declared_names(each)), None)


@cache
def library_in_file(file_name: str) -> Library | None:
    """Return the library that a binary is a part of, unless that is the driver or the runtime."""
    return next((library for pattern, library in _FILE_NAMES if pattern.match(file_name)), None)


def failable_symbols(library: Library) -> dict[str, signatures.Prototype]:
    """Return the functions of a library's table that return a status."""
    declared = signatures.prototypes_by_symbol(library.name)
    return {symbol: each for symbol, each in declared.items() if each.returns == library.status_type}


@cache
def _declared_names(library: Library) -> frozenset[str]:
    if library.is_redirected:
        return frozenset(map(unversioned, [*failable_symbols(library), *FUNCTIONS_BY_LIBRARY[library]]))
    return frozenset(map(unversioned, signatures.function_names(library.name)))


def nameable_functions(like: str = "") -> Iterator[str]:
    """Yield every function that a spec can name, and first those that take least time to find `like` among."""
    yield from FUNCTIONS
    for library in (each for each in REDIRECTED.values() if each.has_prefix_of(like)):
        yield from sorted(_declared_names(library).union(failable_symbols(library)))
    yield from bindings.functions()
    for library in sorted(LIBRARIES, key=lambda each: each.is_redirected):
        yield from sorted(_declared_names(library))


def driver_calls(name: str) -> list[str]:
    """Return the other names under which the stand-in for the driver may see a call to a function."""
    try:
        return list(library_of(name).driver_calls(name))
    except LookupError:  # A driver may be newer than the catalog.
        return []
