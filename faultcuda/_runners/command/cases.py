"""One test of a command: a whole program, or one test of a C++ suite."""

import os
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from faultcuda._faults import Place, read_place
from faultcuda._intercept.native.suite_programs import Role, binaries_of, describe_program
from faultcuda._judging import NativeTest, Subject
from faultcuda._records import Frame, Outcome, Run, plain_name

from .frameworks import Framework, Listed
from .invocation import Invocation
from .own_code import OwnCode

_MAIN = tuple(map(read_place, ("__main__:<module>", "main")))


@dataclass(frozen=True)
class CommandTest:
    id: str
    invocation: Invocation
    command: list[str]
    """It runs this test alone, from faultcuda's own folder."""
    framework: Framework | None = None
    listed: Listed | None = None
    outcome_of: Callable[[Run], Outcome] | None = None
    """Where more than its exit status decides."""
    runs_alone: bool = False

    @classmethod
    def whole(cls, command: list[str]) -> "CommandTest":
        return cls(shlex.join(command), Invocation(tuple(command)), command)

    @property
    def name(self) -> str:
        """The framework's own."""
        return self.listed.name if self.listed else self.id

    @cached_property
    def functions_for_rounds(self) -> bytes:
        """Nothing if the program cannot repeat a test, as a stripped one cannot."""
        functions = find_functions(self.invocation, self.framework, Role.RUNS_TESTS) if self.framework else b""
        return functions if functions.startswith(Role.RUNS_TESTS.encode()) else b""

    def subject(self, caches: tuple[Place, ...], *, is_alone: bool) -> Subject:
        """A test that is not alone in its process is judged as a command is, by what is left at the exit."""
        framework, listed = self.framework, self.listed
        if not (framework and listed):
            return Subject(self.id, Path.cwd(), _MAIN, is_command=True, caches=caches)

        folders = [self.invocation.folder, os.path.dirname(self.invocation.program), ""]
        own = OwnCode(framework, listed.definition, folders)
        native = NativeTest(own.owns, own.is_in_its_file, _frames_of(framework.namespace))
        return Subject(self.id, Path.cwd(), _MAIN, is_command=not is_alone, caches=caches, native=native)


@dataclass(frozen=True)
class Suite:
    """What one command, or one of CTest's tests, runs."""

    whole: CommandTest
    tests: list[CommandTest]
    """Empty if it is only run, as a fixture is."""
    outcome: Outcome = Outcome.UNKNOWN
    """Known beforehand for one that is not even run."""
    note: str = ""
    sets_up: frozenset[str] = frozenset()
    """The names of CTest's fixtures."""
    requires: frozenset[str] = frozenset()
    cleans_up: frozenset[str] = frozenset()


def find_functions(invocation: Invocation, framework: Framework, *roles: Role) -> bytes:
    binaries = binaries_of(invocation.program, invocation.environment.get("LD_LIBRARY_PATH", ""))
    return describe_program(binaries, {role: framework.symbols[role] for role in roles})


@cache
def _frames_of(namespace: str) -> Callable[[Frame], bool]:
    @cache
    def is_the_frameworks(frame: Frame) -> bool:
        is_in_library = re.match(r"lib(gtest|gmock|Catch2)", frame.module)
        return bool(is_in_library) or plain_name(frame.function).startswith(f"{namespace}::")

    return is_the_frameworks
