"""What a test's marks ask for, and which code is the test's own."""

import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType
from typing import Any

import pytest

from faultcuda._compat.pytest_internals import fixture_definitions
from faultcuda._errors import UsageError
from faultcuda._faults import EXIT, Condition, Fault, Place, Spec
from faultcuda._judging import Subject
from faultcuda._options.values import read_kind
from faultcuda._records.python_frames import is_harness
from faultcuda._runners.marks import Injection, Mark, Sweeping, marks_on

_SET_UP_METHODS = ("setUp", "tearDown", "setup_method", "teardown_method")


@dataclass(frozen=True)
class MarkSettings:
    """What a test's decorators and markers ask for."""

    marks: list[Mark]
    specs: list[Spec]
    sweeping: Sweeping | None
    accepted: dict[str, str]
    """The reason for each accepted kind of finding."""

    @property
    def is_marked(self) -> bool:
        """Whether it injects faults of its own."""
        return any(isinstance(mark, Injection) for mark in self.marks)

    @property
    def faults(self) -> list[Fault | Condition]:
        """What holds while the test runs."""
        return [part for spec in self.specs for part in spec.parts if part not in self.exit_faults]

    @property
    def exit_faults(self) -> list[Fault]:
        return [fault for spec in self.specs for fault in spec.faults if fault.calls == EXIT]


def read_marks(item: pytest.Item, everywhere: list[Spec]) -> MarkSettings:
    """`everywhere` is what the command line injects into every test."""
    owners = (
        getattr(node, "obj", None) for node in item.listchain() if isinstance(node, pytest.Class | pytest.Function)
    )
    marks = list(dict.fromkeys(mark for owner in owners for mark in marks_on(owner)))
    marks += [Injection(marker.args, dict(marker.kwargs)) for marker in item.iter_markers("inject")]
    specs = [*(mark.spec for mark in marks if isinstance(mark, Injection)), *everywhere]
    sweeping = next((mark for mark in reversed(marks) if isinstance(mark, Sweeping)), None)
    accepted = {kind: reason for marker in item.iter_markers("faultcuda_accept") for kind, reason in _accepted(marker)}
    return MarkSettings(marks, specs, sweeping, accepted)


def _accepted(marker: pytest.Mark) -> Iterator[tuple[str, str]]:
    kinds, reason = marker.args or [marker.kwargs.get("kind")], marker.kwargs.get("reason")
    if not all(isinstance(each, str) and each.strip() for each in (*kinds, reason)):
        raise UsageError('faultcuda_accept needs a kind and a reason: faultcuda_accept("leak", reason="...").')
    return ((read_kind(kind), str(reason)) for kind in kinds)


def may_inject(item: pytest.Item) -> bool:
    """Return whether the test can be seen beforehand to use faultcuda, perhaps in a `with` block."""
    names = {name for function in _own_functions(item) for name in function.__code__.co_names}
    return (
        "inject" in names
        or "inject" in getattr(getattr(item, "module", None), "__dict__", ())
        or "faultcuda" in fixture_definitions(item)
    )


def own_code(item: pytest.Item) -> set[CodeType]:
    return {function.__code__ for function in _own_functions(item)}


def subject(item: pytest.Item, caches: tuple[Place, ...]) -> Subject:
    body = tuple(Place(code.co_qualname, code.co_filename, name=code.co_qualname) for code in own_code(item))
    return Subject(item.nodeid, item.config.rootpath, body, caches=caches)


def key(item: pytest.Item) -> str:
    """Return the test's name within its file. A node id depends on the command line, and xdist edits it."""
    return "::".join(
        node.name for node in item.listchain() if not isinstance(node, pytest.File) and node.path == item.path
    )


def _own_functions(item: pytest.Item) -> list[Any]:
    test = getattr(item, "function", None)
    candidates = [
        getattr(getattr(test, "hypothesis", None), "inner_test", test),
        *(getattr(getattr(item, "cls", None), name, None) for name in _SET_UP_METHODS),
        *(definition.func for definition in fixture_definitions(item).values() if definition.scope == "function"),
    ]
    functions = (inspect.unwrap(getattr(each, "__func__", each)) for each in candidates if each)
    return [each for each in functions if inspect.isfunction(each) and not is_harness(each.__code__.co_filename)]


def shared_fixtures(item: pytest.Item) -> list[str]:
    """Return the names of those whose scope is wider than a function."""
    return [name for name, definition in fixture_definitions(item).items() if definition.scope != "function"]
