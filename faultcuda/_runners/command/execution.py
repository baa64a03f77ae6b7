"""One run of a command, with both shims in front of it and of all that it starts."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from faultcuda._errors import UsageError
from faultcuda._faults import Condition, Fault, parse_spec
from faultcuda._intercept import native as native_shim
from faultcuda._isolation import Workspace
from faultcuda._records import Outcome, Run, to_json
from faultcuda._runners import devices
from faultcuda._runners.endings import children_of_command, describe_ending, last_words
from faultcuda._runners.setup import Setup, adapters

from . import simulator
from .invocation import Invocation
from .python_startup import VARIABLE, CommandJob

_SITE = Path(__file__).with_name("site")


@dataclass(frozen=True)
class Execution:
    invocation: Invocation
    setup: Setup
    specs: tuple[str, ...]
    workspace: Workspace

    def environment(self, *, is_trial: bool, guard: Path | None = None) -> dict[str, str]:
        setup, folder = self.setup, self.workspace.folder
        self.workspace.reset()
        options = replace(setup.options, inject=self.specs)
        job = CommandJob(
            str(folder), setup.device, options, is_trial, str(guard or ""), [*adapters(setup.hooks).items()]
        )
        given = self.invocation.environment
        python_path = os.pathsep.join(filter(None, [str(_SITE), given.get("PYTHONPATH")]))
        environment = given | {
            VARIABLE: to_json(job),
            devices.DEVICE_VARIABLE: setup.device,
            "PYTHONPATH": python_path,
        }
        is_late = any(Condition("streams") in parse_spec(spec).conditions for spec in self.specs)
        holds_streams = is_late and setup.device == "gpu"
        environment |= native_shim.environment(folder, self._faults(), setup.device, is_trial, holds_streams, given)
        return environment | (simulator.environment(folder, setup.options, self.specs) if setup.device == "sim" else {})

    @contextmanager
    def starting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cure = "Check its name, its path and its permissions."
            where = f" in {self.invocation.folder}" if self.invocation.folder else ""
            raise UsageError(f"cannot run {self.invocation.command[0]!r}{where}: {error.strerror}. {cure}") from None

    def read(self, pid: int, exit_code: int | None, seconds: float, limit: float, native: Run | None = None) -> Run:
        """Return what it did. If it has no exit code it has hung, and must not have been killed yet."""
        run = self.read_records(native or native_shim.read(self.workspace.folder, pid), pid, exit_code)
        run.outcome, run.seconds, run.exit_code = Outcome.FAILED if exit_code else Outcome.PASSED, seconds, exit_code
        if exit_code is None or exit_code < 0:
            describe_ending(run, self.workspace, pid, exit_code, limit)
        elif exit_code:
            run.ending_details = last_words(self.workspace)
        return run

    def read_records(self, native: Run, pid: int, exit_code: int | None) -> Run:
        """Return what the native shim saw, together with what the Python shim and the simulator wrote down."""
        folder, run = self.workspace.folder, self.workspace.read()
        released_late = set(run.retired)
        run.survivors = [call for call in run.survivors if call.handle not in released_late]
        run.absorb(native)
        if exit_code is None or exit_code < 0:
            run.ending_stack = native.ending_stack
        run.children = children_of_command(self.workspace, pid, exit_code)
        run.absorb(simulator.read_refusals(folder))
        run.absorb(simulator.read_hazards(folder))
        run.faults = [str(part) for spec in self.specs for part in parse_spec(spec).parts]
        run.faults += [each.spec for each in native.scoped_faults]
        return run

    def _faults(self) -> list[Fault]:
        return [fault for spec in self.specs for fault in parse_spec(spec).faults]
