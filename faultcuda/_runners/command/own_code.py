"""Which lines are a C++ test's own, and not those of the code under test."""

import linecache
import os
import re
from functools import cache, cached_property

from faultcuda._records import Frame, lines_of_function, plain_name, source_of

from .frameworks import Framework

_NAMES_A_FIXTURE = re.compile(r"(?:TEST_[FP]\b|TYPED_TEST|METHOD|FIXTURE)\w*\s*\(\s*(?:\w+::)*(\w+)")
_CLASS = re.compile(r"\b(?:class|struct)\s+(\w+)\s*(?:final\s*)?:([^:{;][^{;]*)\{")
_FRAMEWORKS_BASE = re.compile(r"\b(Test|TestWithParam|testing::Environment)\b")
_INCLUDES_A_FRAMEWORK = re.compile(r"include\s*[<\"].*(gtest|gmock|catch|doctest)")


class OwnCode:
    def __init__(self, framework: Framework, definition: Frame, folders: list[str]) -> None:
        """The definition's path is as the compiler was given it, so it is looked for in each of the folders."""
        paths = (os.path.abspath(os.path.join(folder, definition.path)) for folder in folders)
        path = next(filter(os.path.isfile, paths), "") or os.path.normpath(definition.path)
        self._framework, self._definition = framework, definition._replace(path=path)
        self.owns = cache(self._owns)

    def is_in_its_file(self, frame: Frame) -> bool:
        ending = re.sub(r"^(\.\./|/)*", "/", self._definition.path)
        return bool(frame.line) and frame.path.endswith(ending)

    def _owns(self, frame: Frame) -> bool:
        function = plain_name(frame.function)
        if self._framework.test_functions.search(function) or self._is_of_a_fixture(frame, function.split("::")[:-1]):
            return True
        return self.is_in_its_file(frame) and any(map(self._framework.assertion.search, lines_of_function(frame)))

    def _is_of_a_fixture(self, frame: Frame, scopes: list[str]) -> bool:
        """A library's class can serve as a fixture too, so it has to be defined among the tests."""
        path = frame.path if frame.line else self._definition.path
        if not scopes or not (path == self._definition.path or _INCLUDES_A_FRAMEWORK.search(_text(path))):
            return False
        bases = _bases(self._definition.path) | _bases(path)
        fixtures = {*self._fixture, *(name for name, text in bases.items() if _FRAMEWORKS_BASE.search(text))}
        while more := {base for name in fixtures for base in _names(bases.get(name, ""))} - fixtures:
            fixtures |= more
        return any(re.search(rf"\b(class|struct)\s+{name}\b", _text(path)) for name in fixtures.intersection(scopes))

    @cached_property
    def _fixture(self) -> list[str]:
        return _NAMES_A_FIXTURE.findall(source_of(self._definition))


@cache
def _text(path: str) -> str:
    return "".join(linecache.getlines(path))


@cache
def _bases(path: str) -> dict[str, str]:
    """Return the text of each class's list of bases."""
    return dict(_CLASS.findall(_text(path)))


def _names(bases: str) -> list[str]:
    return re.findall(r"(\w+)\s*(?:,|$)", re.sub(r"<.*>", "", bases, flags=re.DOTALL).strip())
