"""The folder through which an isolated run tells its parent what happened, even if it dies."""

import faulthandler
import os
import re
import resource
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from traceback import walk_stack
from typing import NoReturn, TypeAlias

from .. import _native
from .._records import Run, from_json, to_json
from .._stacks import is_harness, make_stack, stack_of
from .child import Child

Journal: TypeAlias = Callable[[Run], None]

_DUMP_STACKS = signal.SIGUSR2
_DUMP_SECONDS = 0.1
_OUTPUT_LINES = 12
_FRAME = re.compile(r'  File "(.*)", line (\d+) in (.*)')


class Workspace:
    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or Path(tempfile.mkdtemp(prefix="faultcuda-"))
        self.output = self.folder / "output"
        self.scratch = self.folder / "scratch"
        self.scratch.mkdir(exist_ok=True)
        self._journal = self.folder / "journal"
        self._stacks = self.folder / "stacks"

    def open_to_append(self, path: Path) -> int:
        return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)

    def open_journal(self) -> Journal:
        """In the child: from now on a crash, a hang or an `os._exit` leaves its stacks here too."""
        descriptor, write, leave, pid = self.open_to_append(self._journal), os.write, os._exit, os.getpid()

        def journal(part: Run) -> None:
            write(descriptor, f"{to_json({name: value for name, value in vars(part).items() if value})}\n".encode())

        def exit_at_once(status: int) -> NoReturn:
            if os.getpid() == pid:
                journal(Run(ending_stack=stack_of(walk_stack(sys._getframe()))))
            leave(status)

        stacks = self.open_to_append(self._stacks)
        faulthandler.enable(stacks)
        faulthandler.register(_DUMP_STACKS, stacks)
        resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
        vars(os)["_exit"] = exit_at_once
        return journal

    def reset(self) -> None:
        """Before a run. A worker keeps these files open, so they are emptied and not removed."""
        for path in self.output, self._journal, self._stacks:
            os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600))

    def clear_scratch(self) -> None:
        if any(self.scratch.iterdir()):
            shutil.rmtree(self.scratch, ignore_errors=True)
            self.scratch.mkdir(exist_ok=True)

    def read(self) -> Run:
        run = Run()
        for line in self._journal.read_bytes().split(b"\n")[:-1]:
            run.absorb(from_json(Run, line))
        return run

    def read_trial(self, child: Child, replied: bool, limit: float) -> Run:
        """A child that did not reply has died or hung: in its rerun, if the run before that has an outcome."""
        run = self.read()
        if not replied:
            if run.outcome:
                run.rerun = run.rerun or Run()
            last = run.rerun or run
            last.absorb(_native.read(self.folder))
            self.explain(last, child.pid, child.exit_code(), limit)
        return run

    def explain(self, run: Run, pid: int, exit_code: int | None, limit: float) -> None:
        """Record that the process hung, if it has no exit code, or else that it crashed."""
        # This comes first, since the signal that dumps Python's stacks ends any other program.
        native = _native.thread_stacks(self.folder) if exit_code is None else Run()
        run.ending_stack = run.ending_stack or native.ending_stack
        if exit_code is None:
            os.kill(pid, _DUMP_STACKS)
            time.sleep(_DUMP_SECONDS)
            run.outcome, run.ending = "hung", "was still running at the time limit"
        else:
            how = f"exited with status {exit_code}" if exit_code >= 0 else f"died of {_signal_name(-exit_code)}"
            run.outcome, run.ending = "crashed", how
        dump = self._stacks.read_text(errors="replace").partition("Extension modules")[0].strip()
        threads = [block for block in dump.split("\n\n") if "most recent call first" in block]
        # The main thread is dumped last. In a crash, the one to blame is called the current thread.
        blamed = [block for block in threads if exit_code is not None and block.startswith("Current")] or threads
        if blamed and not run.ending_stack:
            frames = _FRAME.findall(blamed[-1])
            run.ending_stack = make_stack((path, int(line), function, "") for path, line, function in frames)
        stacks = [native.ending_details.rstrip()] if native.ending_details else map(_shorten, threads)
        waited = f"It was stopped after {limit:.3g} s." if exit_code is None else ""
        run.ending_details = "\n".join(filter(None, [waited, *stacks, self.last_output()]))

    def last_output(self) -> str:
        with self.output.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 4096))
            lines = file.read().decode(errors="replace").strip().splitlines()[-_OUTPUT_LINES:]
        return "\n  ".join(["Its last output:", *lines]) if lines else ""

    def close(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


def _signal_name(number: int) -> str:
    return signal.Signals(number).name if number in list(signal.Signals) else f"signal {number}"


def _shorten(thread: str) -> str:
    """The user's frames, and the innermost one, which shows what the thread waits in."""
    frames = _FRAME.findall(thread)
    kept = [frame for index, frame in enumerate(frames) if not index or not is_harness(frame[0])]
    return "\n  ".join(["A thread, innermost call first:", *(f"{path}:{line} in {name}" for path, line, name in kept)])
