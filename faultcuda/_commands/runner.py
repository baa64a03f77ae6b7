"""A command's runs, from the outside."""

import hashlib
import math
import os
import signal
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from .. import _device, _native
from .._errors import UsageError
from .._isolation import Child, Workspace
from .._records import Run, to_json
from .._rules import parse_spec
from .._setup import Setup
from .._sweep import Request, Runner
from . import simulator
from .inside import VARIABLE, Job

_SITE = Path(__file__).with_name("site")
_MOST_AT_ONCE = {"sim": 64, "gpu": 4}


class Process:
    """One run of the command, with both shims in front of it and of all that it starts."""

    def __init__(
        self, command: list[str], setup: Setup, specs: tuple[str, ...], is_trial: bool, stack: ExitStack
    ) -> None:
        self._workspace = workspace = stack.enter_context(closing(Workspace()))
        self._specs = specs
        self._stdout = workspace.folder / "stdout"
        workspace.reset()
        faults = [fault for spec in specs for fault in parse_spec(spec).faults]
        job = Job(str(workspace.folder), setup.device, replace(setup.options, inject=specs), is_trial)
        python_path = os.pathsep.join(filter(None, [str(_SITE), os.environ.get("PYTHONPATH")]))
        environment = os.environ | {VARIABLE: to_json(job), _device.VARIABLE: setup.device, "PYTHONPATH": python_path}
        environment |= _native.environment(workspace.folder, faults, setup.device, is_trial)
        if setup.device == "sim":
            environment |= simulator.environment(workspace.folder, setup.options)
        popen: dict[str, Any] = {"env": environment}
        if is_trial:
            popen |= {
                "stdout": stack.enter_context(self._stdout.open("wb")),
                "stderr": stack.enter_context(workspace.output.open("ab")),
            }
        else:
            # In a group of its own it could not read the terminal, but only there can all of it be ended.
            popen |= {"stdin": None, "process_group": 0 if setup.options.timeout and not os.isatty(0) else None}
        try:
            self.child = Child.spawn(lambda _: command, **popen)
        except OSError as error:
            raise UsageError(
                f"cannot run {command[0]!r}: {error.strerror}. Check its name, its path and its permissions."
            ) from None
        stack.callback(self.child.reap)
        self._started = time.monotonic()

    def finish(self, limit: float) -> Run:
        while self.child.await_reply(max(self._started + limit - time.monotonic(), 1e-3)):
            pass
        seconds, exit_code = time.monotonic() - self._started, self.child.exit_code()
        run = self._workspace.read()
        released_late = set(run.retired)
        run.survivors = [call for call in run.survivors if call.handle not in released_late]
        run.absorb(native := _native.read(self._workspace.folder))
        run.unmodelled += simulator.read_unmodelled(self._workspace.folder)
        run.outcome, run.seconds, run.exit_code = "failed" if exit_code else "passed", seconds, exit_code
        run.faults = [str(fault) for spec in self._specs for fault in parse_spec(spec).faults]
        if exit_code is None or exit_code < 0:
            run.ending_stack = native.ending_stack
            self._workspace.explain(run, self.child.pid, exit_code, limit)
        elif exit_code:
            run.ending_details = self._workspace.last_output()
        if self._stdout.exists():
            with self._stdout.open("rb") as stdout:
                run.stdout_digest = hashlib.file_digest(stdout, "sha256").hexdigest()
        return run


def run_in_foreground(command: list[str], setup: Setup) -> Run:
    """It has the terminal, and gets the signals that would have been ours."""
    with ExitStack() as stack:
        process = Process(command, setup, setup.options.inject, False, stack)
        pid = process.child.pid

        def forward(number: int, _: object) -> None:
            if number != signal.SIGINT or not os.isatty(0):
                os.kill(pid, number)

        for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
            stack.callback(signal.signal, number, signal.signal(number, forward))
        return process.finish(setup.options.timeout or math.inf)


class CommandRunner(Runner):
    def __init__(self, command: list[str], setup: Setup) -> None:
        self._command, self._setup = command, setup

    def run(self, request: Request) -> Run:
        (run,) = self.run_together([request])
        if not request.faults and run.outcome == "passed":
            (run.rerun,) = self.run_together([request])
            self._widen(request, run)
        return run

    def run_together(self, requests: list[Request]) -> list[Run]:
        with ExitStack() as stack:
            processes = [Process(self._command, self._setup, request.faults, True, stack) for request in requests]
            return [process.finish(request.limit) for process, request in zip(processes, requests, strict=True)]

    def _widen(self, request: Request, control: Run) -> None:
        """Use all cores, unless copies of the command cannot run side by side."""
        cores = len(os.sched_getaffinity(0))
        if control.reached and not self._setup.options.inject and cores > 1:
            copies = self.run_together([request] * min(cores, _MOST_AT_ONCE[self._setup.device]))
            if all(copy.outcome == "passed" for copy in copies):
                self.width = len(copies)
                control.seconds = max(copy.seconds for copy in copies)
