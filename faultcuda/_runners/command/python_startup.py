"""Starting the Python shim inside a Python process of a command."""

import os
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from types import TracebackType

from faultcuda._faults import EXIT, parse_spec
from faultcuda._frameworks import adapt_on_import
from faultcuda._intercept.python import Watch, installed, watch_exit
from faultcuda._isolation import FileGuard, Workspace
from faultcuda._options import Options
from faultcuda._records import Run, from_json
from faultcuda._records.python_frames import record_exception
from faultcuda._runners.devices import activate

VARIABLE = "FAULTCUDA_COMMAND"
_UNTIL_EXIT = ExitStack()


@dataclass(frozen=True)
class CommandJob:
    folder: str
    device: str
    options: Options
    whole_stacks: bool
    guard: str
    """In a trial, the folder that keeps the originals of the files that it changes."""
    adapters: list[tuple[str, str]]


def start() -> None:
    if installed() or VARIABLE not in os.environ:
        return
    job = from_json(CommandJob, os.environ[VARIABLE])
    if not os.path.isdir(job.folder):
        return
    workspace = Workspace(Path(job.folder))
    journal = workspace.open_journal()
    if job.guard:
        FileGuard(Path(job.guard)).watch(workspace.report_failure)
    watch = Watch(activate(job.options, job.device), journal=journal, whole_stacks=job.whole_stacks)
    adapt_on_import(watch.shim, dict(job.adapters))
    faults = [fault for spec in job.options.inject for fault in parse_spec(spec).faults]
    watch.arm(fault for fault in faults if fault.calls != EXIT)
    watch.arm_until(_UNTIL_EXIT, [each for spec in job.options.inject for each in parse_spec(spec).conditions])
    excepthook = sys.excepthook

    def hear_uncaught(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        watch.log.note(Run(raised=record_exception(error)))
        excepthook(kind, error, traceback)

    watch_exit(watch, [fault for fault in faults if fault.calls == EXIT])
    sys.excepthook = hear_uncaught
