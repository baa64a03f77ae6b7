"""`faultcuda run`: the command has the terminal, and gets the signals that would have been faultcuda's."""

import os
import signal
import subprocess
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from typing import NamedTuple

from faultcuda._intercept import native as native_shim
from faultcuda._isolation import Workspace, descendants
from faultcuda._records import Outcome, Run
from faultcuda._runners.setup import Setup

from .cases import CommandTest
from .execution import Execution
from .naming import Naming


class Ran(NamedTuple):
    whole: Run
    tests: list[tuple[CommandTest, Run]]
    """What each of its tests did, and last of all what the command did besides."""
    interrupt: int = 0
    """The signal that faultcuda got, if the command then failed."""


def run_in_foreground(command: list[str], setup: Setup) -> Ran:
    limit, received = setup.options.timeout, []
    with ExitStack() as stack:
        workspace = stack.enter_context(closing(Workspace()))
        naming = Naming(command, setup, workspace.folder)
        invocation = naming.invocation
        execution = Execution(invocation, setup, setup.options.inject, workspace)
        environment = execution.environment(is_trial=False) | naming.variables()
        with execution.starting():
            process = subprocess.Popen(invocation.command, env=environment, cwd=invocation.folder or None)
        began = time.monotonic()
        stack.callback(_end_if_running, process)

        def forward(number: int, _: object) -> None:
            received.append(number)
            if number != signal.SIGINT or not os.isatty(0):  # A terminal sends Ctrl-C to the command too.
                process.send_signal(number)

        for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
            stack.callback(signal.signal, number, signal.signal(number, forward))
        with suppress(subprocess.TimeoutExpired):
            process.wait(limit)
        seconds, code = time.monotonic() - began, process.returncode
        native = native_shim.read(workspace.folder, process.pid, naming.numbers_of_processes())
        run = execution.read(process.pid, code, seconds, limit or 0, native)
        if interrupt := received[0] if received and code else 0:
            # It had no chance to release anything, or to get to its fault.
            run = Run(Outcome.FAILED, reached=run.reached, exit_code=code)
        return Ran(run, naming.split(replace(run), process.pid), interrupt)


def _end_if_running(process: subprocess.Popen[bytes]) -> None:
    if process.returncode is None:
        for pid in process.pid, *descendants(process.pid):
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGKILL)
        process.wait()
