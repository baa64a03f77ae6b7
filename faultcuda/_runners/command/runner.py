"""The trials of a command, or of one test of a C++ suite."""

import hashlib
import os
from contextlib import ExitStack
from dataclasses import replace

from faultcuda._isolation import new_files
from faultcuda._records import Outcome, Run
from faultcuda._runners.setup import Setup
from faultcuda._runners.texts import read_output
from faultcuda._sweep import Request, Runner

from .cases import CommandTest
from .execution import Execution
from .rounds import read_rounds, starts_over_forever
from .slots import Slot, Slots

_MOST_AT_ONCE = {"sim": 64, "gpu": 4}
_SLACK_WITHOUT_FAULTS = 10
"""A C++ test may take this many times `timeout` without faults, and otherwise it has hung."""


class CommandRunner(Runner):
    def __init__(self, test: CommandTest, setup: Setup, slots: Slots) -> None:
        self._test, self._setup, self._slots, self.device = test, setup, slots, setup.device
        self.can_repeat = bool(test.functions_for_rounds)
        self.injects_its_own = False
        """Whether a run has armed a fault that it was not given."""
        self.has_hung = False
        """Whether it has done so without faults."""
        self._changes_files = False
        self._usual_leftovers = 0

    @property
    def most_at_once(self) -> int:  # type: ignore[override]
        """One, if the command has been seen to change files."""
        if self._slots.guard.has_undone or self._changes_files or self._test.runs_alone:
            return 1
        return self._setup.options.jobs or min(len(os.sched_getaffinity(0)), _MOST_AT_ONCE[self._setup.device])

    def run_together(self, requests: list[Request]) -> list[Run]:
        with self._slots.guard.undoing():
            runs = self._run(requests, guarded=True)
        for run in (run for run, request in zip(runs, requests, strict=True) if not request.faults):
            self.injects_its_own |= bool(run.faults)
            self.has_hung |= run.outcome == Outcome.HUNG
        return runs

    def run_for_real(self, limit: float = Request.limit) -> Run:
        """Run it without faults and keep what it writes, so that its files end up as a plain run leaves them."""
        return self._run([Request(limit=limit)], guarded=False)[0]

    def _run(self, requests: list[Request], *, guarded: bool) -> list[Run]:
        if not self.can_repeat:
            requests = [replace(each, repeats=0, rerun=False) for each in requests]
        if self._test.framework and (timeout := self._setup.options.timeout):
            limit = _SLACK_WITHOUT_FAULTS * timeout
            requests = [each if each.faults else replace(each, limit=limit) for each in requests]
        with ExitStack() as stack:
            started, slots = [], [self._slots[number] for number in range(len(requests))]
            for slot in slots:
                stack.callback(new_files.remove_created, slot.workspace.folder)
            for slot, request in zip(slots, requests, strict=True):
                stack.callback(slot.end)
                started.append((slot, self._start(slot, request, guarded), request))
            return [self._finish(*each) for each in started]

    def _start(self, slot: Slot, request: Request, guarded: bool) -> Execution:
        test, invocation, functions = self._test, self._test.invocation, None
        if framework := test.framework:
            command = (*invocation.command, *framework.reporting_to(str(slot.report)))
            variables = (*invocation.variables, *((name, None) for name in framework.unset))
            invocation, functions = replace(invocation, command=command, variables=variables), test.functions_for_rounds
        execution = Execution(invocation, self._setup, request.faults, slot.workspace)
        slot.start(execution, functions, guarded=guarded, FAULTCUDA_ROUNDS=f"{request.repeats} {request.rerun:d}")
        return execution

    def _finish(self, slot: Slot, execution: Execution, request: Request) -> Run:
        ending = slot.wait(request.limit, lambda: bool(request.faults) and starts_over_forever(slot))
        if self._test.framework:
            return self._mind_files(read_rounds(self._test, execution, slot, ending, request), slot, request)
        run = execution.read(*ending, request.limit)
        with slot.stdout.open("rb") as stdout:
            run.stdout_digest = hashlib.file_digest(stdout, "sha256").hexdigest()
        run.stdout, run.messages = map(read_output, (slot.stdout, slot.workspace.output))
        if self._test.outcome_of and not run.has_died:
            run.outcome = self._test.outcome_of(run)
        return run

    def _mind_files(self, run: Run, slot: Slot, request: Request) -> Run:
        """If the fault has skipped the removal of a file, the test's next run shows nothing about the library."""
        created = new_files.created(slot.workspace.folder)
        self._changes_files |= new_files.has_changed_any(slot.workspace.folder)
        leftovers = sum(map(os.path.lexists, created))
        if not request.faults:
            self._usual_leftovers = max(self._usual_leftovers, leftovers)
        elif leftovers > self._usual_leftovers and run.rerun and run.rerun.outcome != Outcome.PASSED:
            run.rerun = None
        return run
