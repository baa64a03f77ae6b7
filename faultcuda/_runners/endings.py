"""Describing how a process crashed or hung."""

import os
import re
import time
from contextlib import suppress

from faultcuda._intercept import native as native_shim
from faultcuda._intercept.python import read_children
from faultcuda._isolation.keeper import Child
from faultcuda._isolation.processes import catches
from faultcuda._isolation.stack_dumps import DumpedThread, crashes_in, died_of, threads_in
from faultcuda._isolation.workspace import DUMP_STACKS, Workspace
from faultcuda._records import ChildProcess, Outcome, Run, Stack
from faultcuda._records.python_frames import is_harness

_LONGEST_DUMP = 3
_POLL = 0.02
_OUTPUT_BYTES = 256 << 10
_OUTPUT_LINES = 12
_LONGEST_LINE = 500
_UNCAUGHT = re.compile(r"terminate called after throwing an instance of '(?P<type>.*)'(\s+what\(\):\s+(?P<what>.*))?")
# The frames of the stack dumps that PyTorch, glog, gdb, glibc, the sanitizers and faulthandler print.
_STACK_DUMP = re.compile(
    r"\s*(frame )?#\d+[: ]|\s*@\s+0x[0-9a-f]+|\s*(\[bt\] )?[\[(]?\s*\d+[\]):]?\s+(0x[0-9a-f]+|\S+\.so\b)"
    r"|\S+\(\S*\) ?\[0x[0-9a-f]+\]$|  File \".*\", line \d+ in |.*most recent call first\):$|Extension modules: |\s*$"
)


def read_trial(workspace: Workspace, child: Child, replied: bool, limit: float) -> Run:
    """Return what a child recorded. If it did not reply it has died: in its rerun, if the run before has ended."""
    run = workspace.read()
    if not replied:
        if run.outcome:
            run.rerun = run.rerun or Run()
        last = run.rerun or run
        last.absorb(native_shim.read(workspace.folder))
        describe_ending(last, workspace, child.pid, child.exit_code, limit)
    return run


def describe_ending(run: Run, workspace: Workspace, pid: int, exit_code: int | None, limit: float) -> None:
    """Record that the process hung, if it has no exit code, or else that it crashed."""
    native = Run()
    if exit_code is None:
        run.outcome, run.ending = Outcome.HUNG, "was still running at the time limit"
        # This comes first, since the signal that dumps Python's stacks ends any other program.
        native = native_shim.thread_stacks(workspace.folder)
        _dump_python_stacks(pid, workspace)
    else:
        how = f"exited with status {exit_code}" if exit_code >= 0 else died_of(-exit_code)
        run.outcome, run.ending = Outcome.CRASHED, how
    threads = threads_in(workspace.stacks.read_text(errors="replace").partition("Extension modules")[0])
    blamed = [each for each in threads if exit_code is not None and each.is_current] or threads
    run.ending_stack = run.ending_stack or native.ending_stack or (blamed[-1].stack if blamed else ())
    stacks = [native.ending_details.rstrip()] if native.ending_details else map(_shorten, threads)
    if exit_code is None:
        parts = [f"It was stopped after {limit:.3g} s.", *stacks, last_words(workspace)]
    else:
        parts = [last_words(workspace), *stacks]
        if thrown := _UNCAUGHT.search(parts[0]):
            run.last_message = thrown["what"] or thrown["type"]
    run.ending_details = "\n".join(filter(None, parts))


def children_of_command(workspace: Workspace, pid: int, exit_code: int | None) -> list[ChildProcess]:
    """Return what became of its other processes. Each Python that was started anew dumps its stacks into one file."""
    children = read_children(workspace.folder, pid)
    if exit_code is not None and exit_code >= 0:
        endings = {child.ending for child in children}
        crashes = crashes_in(workspace.stacks.read_text(errors="replace"))
        alive = [firing for child in children if not child.ending for firing in child.fired]
        children += [
            ChildProcess(ending, stack, fired=[each for each in alive if _share_a_function(each.call.stack, stack)])
            for ending, stack in crashes
            if ending not in endings
        ]
    return children


def _share_a_function(recorded: Stack, dumped: Stack) -> bool:
    """A dump does not say which process wrote it. It leaves out a method's class, too."""
    functions = {(frame.path, frame.function) for frame in dumped if frame.function != "<module>"}
    return any((frame.path, frame.function.rpartition(".")[2]) in functions for frame in recorded)


def last_words(workspace: Workspace) -> str:
    """Return the end of the run's output without its stack dumps, or the uncaught C++ exception that ended it."""
    with workspace.output.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _OUTPUT_BYTES))
        text = file.read().decode(errors="replace")
    lines = [line[:_LONGEST_LINE] for line in text.splitlines() if not _STACK_DUMP.match(line)]
    throws = [
        index for index, line in enumerate(lines) if "terminate called after" in line or "terminating due" in line
    ]
    start = throws[-1] if throws else max(0, len(lines) - _OUTPUT_LINES)
    return "\n  ".join(["Its last output:", *lines[start : start + _OUTPUT_LINES]]) if lines else ""


def _dump_python_stacks(pid: int, workspace: Workspace) -> None:
    """Wait for the dump, however busy the machine is."""
    if not catches(pid, DUMP_STACKS):
        return
    with suppress(ProcessLookupError):
        os.kill(pid, DUMP_STACKS)
    deadline, sizes = time.monotonic() + _LONGEST_DUMP, [0]
    while time.monotonic() < deadline and not (sizes[-1] and sizes[-3:] == sizes[-1:] * 3):
        time.sleep(_POLL)
        sizes.append(workspace.stacks.stat().st_size)


def _shorten(thread: DumpedThread) -> str:
    """Return the user's frames, and the innermost one, which shows what the thread waits in."""
    kept = [frame for index, frame in enumerate(thread.frames) if not index or not is_harness(frame[0])]
    return "\n  ".join(["A thread, innermost call first:", *(f"{path}:{line} in {name}" for path, line, name in kept)])
