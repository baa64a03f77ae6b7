"""The one reader of faults, for markers, flags and replay commands."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

from faultcuda._catalog import (
    ANY,
    FAMILIES,
    REDIRECTED,
    Error,
    describe,
    find_error,
    nameable_functions,
    redirected_library_of,
    unversioned,
)
from faultcuda._errors import UsageError, nearest
from faultcuda._options.values import one_of, read_as, read_count, read_flag, read_size, read_text

from .conditions import CONDITIONS, SELECTIVE, Condition, read_condition
from .fault import ALWAYS, EXIT, ONWARD, Fault, Repeat, Twin, default_times
from .places import read_place

MAX_LENGTH = 4096
_SHARED_WITH_LIBRARIES = (ANY, EXIT, "create", "destroy", *REDIRECTED)
_EXAMPLE = "malloc=oom,nth=3,at=pool.py:42"


class Spec(NamedTuple):
    faults: tuple[Fault, ...]
    isolate: bool
    conditions: tuple[Condition, ...] = ()

    @property
    def parts(self) -> tuple[Fault | Condition, ...]:
        return *self.conditions, *self.faults


def _read_times(value: object) -> int | Repeat:
    if (word := str(value).strip().lower()) in (ALWAYS, ONWARD):
        return Repeat(word)
    try:
        return read_count(value)
    except UsageError as error:
        raise UsageError(f"{error}, or '{ALWAYS}' or '{ONWARD}'") from None


_SELECTORS: dict[str, Callable[[object], Any]] = {
    "at": read_place,
    "kernel": read_text,
    "thread": read_text,
    "min_size": read_size,
    "stack": lambda value: read_text(value).lower(),
    "nth": read_count,
    "times": _read_times,
    "memory_limit": read_size,
    "twin": lambda value: Twin(one_of(*Twin)(value)),
    "isolate": read_flag,
}


@lru_cache(maxsize=256)
def parse_spec(text: str) -> Spec:
    """Read `malloc=oom,nth=3`."""
    return read_spec([text], [])


def read_spec(texts: Iterable[object], keywords: Iterable[tuple[str, object]]) -> Spec:
    """Read the arguments of `inject`. Each family or function is a fault, and they share the selectors."""
    words: dict[str, object] = {}
    for key, value in (*(pair for text in texts for pair in _split(text)), *keywords):
        name = _canonical(key)
        if name in words:
            raise UsageError(f"{name}= is given twice. For two faults, give two specs or stack two markers.")
        words[name] = value
    selectors = {
        name: read_as(name, value, reader)
        for name, reader in _SELECTORS.items()
        if (value := words.pop(name, None)) is not None
    }
    conditions = tuple(read_condition(name, words.pop(name)) for name in CONDITIONS if name in words)
    isolate = selectors.pop("isolate", False)
    limit = selectors.pop("memory_limit", None)
    if limit is not None and not any(map(_allocates, words)):
        words["malloc"] = "oom"
    if selectors and not (words or "twin" in selectors) and Condition(SELECTIVE) in conditions:
        conditions = tuple(each.selecting(selectors) if each.name == SELECTIVE else each for each in conditions)
    elif not words and (selectors or not (isolate or conditions)):
        raise UsageError(f"the fault names no calls. Give a family ({', '.join(FAMILIES)}) or a function: {_EXAMPLE}")
    faults = tuple(_fault(calls, error, limit, selectors) for calls, error in words.items())
    return Spec(faults, isolate or any(fault.needs_fresh_process for fault in faults), conditions)


def _fault(calls: str, spelling: object, limit: int | None, selectors: dict[str, Any]) -> Fault:
    error = find_error(spelling, REDIRECTED.get(calls) or redirected_library_of(calls))
    _require_possible(calls, error)
    limit = limit if _allocates(calls) else None
    return Fault(calls, error, memory_limit=limit, **{"times": default_times(calls, error, limit), **selectors})


def _require_possible(calls: str, error: Error) -> None:
    if needs := error.needs:
        able = [each for each in REDIRECTED.values() if each.can(needs)]
        if not (calls == ANY or REDIRECTED.get(calls) in able or needs in describe(unversioned(calls)).effects):
            words = " or ".join(each.name for each in able)
            raise UsageError(
                f"{calls} never reports {error.name!r}. Name a function of {words} that does, or the library."
            )
    elif not error.is_cudas and not (calls in _SHARED_WITH_LIBRARIES or redirected_library_of(calls)):
        raise UsageError(f"{error.name!r} is a library's error, which {calls} cannot give. Name one such as 'oom'.")


def _allocates(calls: str) -> bool:
    return bool({calls, describe(calls).family} & {"malloc", "host_malloc"})


def _split(text: object) -> list[tuple[str, str]]:
    if not isinstance(text, str):
        raise UsageError('inject needs a fault, such as @inject(malloc="oom").')
    if len(text) > MAX_LENGTH:
        raise UsageError(f"a spec has at most {MAX_LENGTH} characters, and this one has {len(text)}.")
    pairs = []
    # A comma inside a kernel's template arguments, or after a backslash, is part of the value.
    for word in re.findall(r"(?:\\.|<[^=]*>|[^,])+", text.strip("\ufeff \t\r\n"), re.DOTALL):
        key, equals, value = (part.strip() for part in word.partition("="))
        if key and not equals and _canonical(key) != "isolate":
            raise UsageError(f"{key!r} in {text!r} has no value. A spec looks like {_EXAMPLE}")
        if key or equals:
            unquoted = re.sub(r"""^(["'])(.*)\1$""", r"\2", value)
            pairs.append((key, re.sub(r"\\([,\\])", r"\1", unquoted) if equals else "true"))
    return pairs


def _canonical(key: str) -> str:
    """Return a word of a spec in its proper letter case."""
    wanted, names = key.strip().lower().replace("-", "_"), []
    for name in chain(FAMILIES, [EXIT], REDIRECTED, CONDITIONS, _SELECTORS, nameable_functions(wanted)):
        if name.lower() == wanted:
            return name
        names.append(name)
    suggestion = nearest(key, dict.fromkeys(names))
    raise UsageError(f"{key!r} is not a family, a CUDA function or an option of a fault. {suggestion}")
