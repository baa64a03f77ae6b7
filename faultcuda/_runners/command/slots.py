"""Where a command's runs take place. Each slot has one at a time, and may keep a test program loaded for the next."""

import os
import re
import select
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from faultcuda._errors import InternalError
from faultcuda._errors.log import log
from faultcuda._intercept.native import suite_programs
from faultcuda._intercept.native.commands import TRACES
from faultcuda._isolation import Child, FileGuard, Keeper, Launcher, Workspace, descendants, new_files

from .execution import Execution

_SECONDS_TO_LOAD = 60
_SECONDS_TO_FIRST_LOOK = 0.1


class Ending(NamedTuple):
    pid: int
    exit_code: int | None
    """Negative for a signal, and None if it has hung."""
    seconds: float


class _Order(NamedTuple):
    command: list[str]
    folder: str
    environment: dict[str, str]
    serves_forks: bool


class Slots:
    def __init__(self) -> None:
        self._home = Workspace()
        self.folder = self._home.folder
        self.guard = FileGuard(self.folder)
        self.cannot_fork: set[str] = set()
        """The programs that start threads, open files or call CUDA before their `main`."""
        self._slots: list[Slot] = []

    def __getitem__(self, number: int) -> "Slot":
        while len(self._slots) <= number:
            self._slots.append(Slot(Workspace(self.folder / str(len(self._slots))), self))
        return self._slots[number]

    def after_parent(self) -> None:
        self.guard.undo()
        for folder in self.folder.glob("[0-9]*"):
            new_files.remove_created(folder)
        self._home.close()

    def close(self) -> None:
        for slot in self._slots:
            slot.close()
        self._home.close()


class Slot:
    def __init__(self, workspace: Workspace, slots: Slots) -> None:
        self.workspace, self._slots = workspace, slots
        self.stdout, self.report = workspace.folder / "stdout", workspace.folder / "report"
        self._orders, self._to_order = os.pipe()
        self._keeper = Keeper(self._spawn, slots.after_parent, descriptors=[self._orders])
        self._child: Child | None = None
        self._loaded: object = None
        """What the child is, if it is a test program that forks for each run."""
        self._began, self._is_idle = 0.0, False

    def start(self, execution: Execution, functions: bytes | None, *, guarded: bool, **variables: str) -> None:
        """`functions` are those for the shim to stand in front of, and None unless it is a test program."""
        invocation = execution.invocation
        is_forked = functions is not None and self._load(execution, functions)
        if not is_forked:
            self._end_child()
        self._clear()
        environment = execution.environment(is_trial=True, guard=self._slots.folder if guarded else None) | variables
        if is_forked and self._child:
            environment |= new_files.variables(self.workspace.folder, environment["LD_PRELOAD"])
            words = [str(len(invocation.command)), *invocation.command, *map("=".join, environment.items())]
            (self.workspace.folder / "order").write_bytes(os.fsencode("\0".join([*words, ""])))
            self._is_idle = False
            self._child.restart_clock()
            os.write(self._to_order, b".")
        else:
            self._start_child(execution, self._watching(environment, functions), serves_forks=False)
        self._began = time.monotonic()

    def wait(self, limit: float, is_hopeless: Callable[[], bool] = bool) -> Ending:
        """Wait for the run to end. Now and then, ask whether that is pointless."""
        assert self._child
        so_far = min(_SECONDS_TO_FIRST_LOOK, limit)
        while not (replied := self._child.await_reply(so_far)) and self._child.exit_code is None:
            if so_far == limit or is_hopeless():
                break
            so_far = min(2 * so_far, limit)
        seconds = time.monotonic() - self._began
        if not self._loaded:
            return Ending(self._child.pid, self._child.exit_code, seconds)
        path = self.workspace.folder / "forked"
        numbers = list(map(int, path.read_text().split())) if path.exists() else []
        if self._child.exit_code is not None or not numbers or numbers[0] < 0:
            raise InternalError("the test program, which it keeps loaded, was killed or could not fork")
        self._is_idle = bool(replied)
        return Ending(numbers[0], os.waitstatus_to_exitcode(numbers[1]) if numbers[1:] else None, seconds)

    def end(self) -> None:
        """Kill whatever is left of the run."""
        if self._child and not (self._loaded and self._is_idle and not descendants(self._child.pid)):
            self._end_child()

    def close(self) -> None:
        self._keeper.close()
        os.close(self._orders)
        os.close(self._to_order)

    def _load(self, execution: Execution, functions: bytes) -> bool:
        invocation = execution.invocation
        wanted = invocation.with_arguments([]), functions
        if self._loaded != wanted and invocation.program not in self._slots.cannot_fork:
            self._end_child()
            self._clear()
            idle = replace(execution, specs=())
            environment = self._watching(idle.environment(is_trial=True), functions)
            # Without the shim in front of its main function, it would run its tests.
            can_serve = TRACES in environment
            if can_serve and self._start_child(idle, environment, serves_forks=True).await_reply(_SECONDS_TO_LOAD):
                self._loaded, self._is_idle = wanted, True
            else:
                log.debug("%s cannot be kept loaded, so each run starts it anew", invocation.program)
                self._slots.cannot_fork.add(invocation.program)
        return self._loaded == wanted

    def _watching(self, environment: dict[str, str], functions: bytes | None) -> dict[str, str]:
        if functions is None:
            return environment
        (path := self.workspace.folder / "functions").write_bytes(functions)
        listing = new_files.variables(self.workspace.folder, environment.get("LD_PRELOAD", ""))
        return environment | listing | {suite_programs.VARIABLE: str(path)}

    def _start_child(self, execution: Execution, environment: dict[str, str], *, serves_forks: bool) -> Child:
        invocation = execution.invocation
        name = (invocation.variables and invocation.program) or invocation.command[0]
        order = _Order([name, *invocation.command[1:]], invocation.folder or os.getcwd(), environment, serves_forks)
        with execution.starting():
            self._child = self._keeper.start(order)
        return self._child

    def _end_child(self) -> None:
        child, self._child, self._loaded = self._child, None, None
        if child:
            child.end()
        if select.select([self._orders], [], [], 0)[0]:
            os.read(self._orders, select.PIPE_BUF)

    def _clear(self) -> None:
        """A loaded program holds its two outputs open, and finds the shim through the links."""
        self.stdout.write_bytes(b"")
        kept = {each.name for each in (self.stdout, self.workspace.output, self.workspace.scratch)}
        for entry in os.scandir(self.workspace.folder):
            if entry.name not in kept and not entry.is_symlink():
                with suppress(OSError):
                    shutil.rmtree(entry) if entry.is_dir() else os.unlink(entry)

    def _spawn(self, launch: Launcher, order: _Order) -> int:
        """This runs in the keeper."""
        lines = (self._orders, launch.replies) if order.serves_forks else ()
        environment = order.environment | ({"FAULTCUDA_FORKS": " ".join(map(str, lines))} if lines else {})
        os.chdir(order.folder)
        try:
            return launch.spawn(order.command, environment, [self.stdout, self.workspace.output], lines)
        finally:
            for descriptor in lines:
                os.set_inheritable(descriptor, False)


def read_report(report: Path, number: int, *, has_ended: bool) -> bytes:
    """Return a round's XML, which the shim has set aside if the round has ended. Catch2 2 goes on in its first file."""
    own, first = (report.with_suffix(f".{each}") for each in (number, 0))
    if (path := own if has_ended else report).exists():
        return _documents(path)[0]
    return b"".join(_documents(first)[number : number + 1]) if first.exists() else b""


def _documents(path: Path) -> list[bytes]:
    return re.split(rb"(?<!^)(?=<\?xml )", path.read_bytes())
