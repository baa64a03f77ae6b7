"""What faultcuda needs to know of a C++ test framework."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, Protocol
from xml.etree.ElementTree import Element

from faultcuda._intercept.native.suite_programs import Role
from faultcuda._records import Frame, Outcome


class Answer(NamedTuple):
    stdout: str
    report: Element | None


class Program(Protocol):
    """A test program, as the user's command starts it."""

    arguments: list[str]
    environment: Mapping[str, str]

    def ask(self, arguments: Callable[[str], list[str]], *, has_status: bool = True) -> Answer:
        """Run it with other arguments, which are made from a path for its XML. It is asked each question once."""


@dataclass(frozen=True)
class Listed:
    name: str
    definition: Frame
    """The line of its macro, if the framework tells."""
    arguments: list[str]
    """They select it alone."""


class Failure(NamedTuple):
    is_exception: bool
    """Whether the test got one that it did not expect. If not, it is an assertion."""
    message: str
    path: str = ""
    line: int = 0


@dataclass
class Conclusion:
    """What the framework made of one run."""

    outcomes: dict[str, Outcome] = field(default_factory=dict)
    """Of each test that it ran."""
    failures: list[Failure] = field(default_factory=list)
    output: str = ""
    """What the code printed, without the framework's own words."""


class Framework(ABC):
    name: ClassVar[str]
    marker: ClassVar[bytes]
    """A text that is in each binary that holds the framework, even a stripped one."""
    namespace: ClassVar[str]
    symbols: ClassVar[dict[Role, bytes]]
    """Patterns for mangled names."""
    test_functions: ClassVar[re.Pattern[str]]
    """It is found in the plain name of each function that its macros make of a test."""
    assertion: ClassVar[re.Pattern[str]]
    """It is found in a line that uses one of its assertions."""
    unset: ClassVar[tuple[str, ...]] = ()
    """The variables that would keep a test that is run alone from running."""

    @abstractmethod
    def list_tests(self, program: Program) -> list[Listed]:
        """Return those that the program's arguments select, in the order in which it runs them."""

    @abstractmethod
    def reporting_to(self, path: str) -> list[str]:
        """Return the arguments for a repeatable run that writes its XML there."""

    @abstractmethod
    def conclude(self, report: Element | None, stdout: str) -> Conclusion:
        """If the program died, its report is cut short or is None."""

    def in_known_order(self, arguments: list[str]) -> list[str] | None:
        """Return arguments that do the same, and run the tests as they list them. None if there are none."""
        return arguments

    def side_report(self, environment: Mapping[str, str], path: str) -> dict[str, str]:
        """Return the variables that add an XML report to a run, and change nothing else. Not every framework can."""
        return {}


def text_of(element: Element, tag: str = ".") -> str:
    return (element.findtext(tag) or "").strip()


def failure_at(element: Element, is_exception: bool, message: str) -> Failure:
    return Failure(is_exception, message, element.get("filename", ""), int(element.get("line", 0)))


def failed_expression(element: Element) -> Failure:
    """Read an `Expression`, which Catch2 and doctest write alike."""
    macro = f"{element.get('type')}({text_of(element, 'Original')})"
    if element.find("Exception") is not None:
        return failure_at(element, True, f"{text_of(element, 'Exception')}\nin {macro}")
    return failure_at(element, False, f"{macro}\n{text_of(element, 'Expanded')}".strip())
