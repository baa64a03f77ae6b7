"""The shim in other processes."""

import ctypes
import os
import re
import signal
import time
from bisect import bisect
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from faultcuda._errors import InternalError, UsageError
from faultcuda._faults import MAX_RULES, Fault
from faultcuda._isolation import is_runnable
from faultcuda._records import ChildProcess, Run, Stack

from . import library, matcher, rules
from .layout import struct
from .traces import Trace, merge

TRACES = "FAULTCUDA_TRACES"
_POLL, _MOST_POLLS = 0.05, 40


def environment(
    folder: Path,
    faults: Sequence[Fault],
    device: str,
    whole_stacks: bool,
    holds_streams: bool = False,
    given: Mapping[str, str] = os.environ,
) -> dict[str, str]:
    """The variables to add to a command's, so that it and all that it starts write their traces to `folder`."""
    folder, driver = folder.absolute(), library.find_driver(device)
    if not (driver and library.STAND_IN.exists()):
        return {}
    if len(faults) > MAX_RULES:
        raise UsageError(rules.TOO_MANY)
    if re.search(r"[\s:]", str(folder)):
        raise UsageError(f"no library can be preloaded from {folder}. Point TMPDIR at a path with no space or colon.")
    try:
        (folder / "rules").write_bytes(b"".join(bytes(rules.encode(fault)) for fault in faults))
        stand_in = library.link(folder, driver)
    except OSError as error:
        raise UsageError(f"cannot write to {folder} ({error.strerror}). Point TMPDIR elsewhere.") from None
    stand_ins = f"{stand_in}:{stand_in.with_name(library.RUNTIME)}" if device == "sim" else stand_in
    return {
        **(library.unpooled() if faults or whole_stacks else {}),
        TRACES: str(folder),
        matcher.VARIABLE: matcher.address().decode(),
        "FAULTCUDA_TESTS_ENDED": "",
        "FAULTCUDA_WHOLE_STACKS": "1" if whole_stacks else "",
        "FAULTCUDA_HOLDS_STREAMS": "1" if holds_streams else "",
        "LD_PRELOAD": f"{stand_ins}:{given.get('LD_PRELOAD', '')}".rstrip(":"),
        # Otherwise a program that was built with AddressSanitizer refuses to start behind any preloaded library.
        "ASAN_OPTIONS": f"verify_asan_link_order=0:{given.get('ASAN_OPTIONS', '')}".rstrip(":"),
    }


def inherited_specs() -> list[str]:
    """The faults that `environment` gave this process, in the order in which C armed them."""
    with suppress(KeyError, OSError):
        data, rule = Path(os.environ[TRACES], "rules").read_bytes(), struct("rule")
        return [os.fsdecode(each.spec) for each in (rule * (len(data) // ctypes.sizeof(rule))).from_buffer_copy(data)]
    return []


def read(folder: Path, main_pid: int = 0, numbers: Mapping[tuple[str, ...], int] | None = None) -> Run:
    """What the processes that wrote to `folder` did, even if they crashed.

    With `numbers`, each process is the test whose number its command line has there, or else -1.
    """
    traces = _load_all(folder)
    for trace in traces if numbers else ():
        trace.first_test = (numbers or {}).get(trace.arguments(), -1)
    return _combine(traces, main_pid)


def read_rounds(folder: Path, main_pid: int, ends: Sequence[int]) -> list[Run]:
    """Return a run for each round that ended at these times, and one for all that came after."""
    rounds: list[list[Trace]] = [[] for _ in range(len(ends) + 1)]
    for trace in _load_all(folder):
        number = bisect(ends, trace.head.started)
        trace.head.unwound |= trace.head.pid == main_pid and number < len(ends)
        rounds[number].append(trace)
    return [_combine(traces, main_pid) for traces in rounds]


def tests_ended(folder: Path, pid: int) -> int:
    """Return how many tests of a C++ suite the process got to the end of."""
    return max((trace.head.tests_ended for trace in _load_all(folder) if trace.head.pid == pid), default=0)


def _load_all(folder: Path) -> list[Trace]:
    """CUDA refuses every call of a child that inherited it, so none of them can be failed in another way."""
    traces = (trace for trace in map(Trace.load, folder.glob("*.trace")) if not trace.head.has_inherited_cuda)
    return sorted(traces, key=lambda each: each.head.started)


def _combine(traces: list[Trace], main_pid: int) -> Run:
    run = Run()
    crash_of_main: Stack = ()
    for trace in traces:
        run.absorb(part := _summarize(trace))
        if trace.head.pid == main_pid:
            crash_of_main = part.ending_stack
    run.reached, run.ending_stack = merge(run.reached), crash_of_main or run.ending_stack
    return run


def _summarize(trace: Trace) -> Run:
    """`exit` skips the destructors of local variables, so what it leaves proves nothing."""
    has_unwound = trace.head.unwound and not trace.head.log.crash
    part = trace.summarize(with_survivors=has_unwound)
    return part if has_unwound else replace(part, open_captures=[])


def read_children(folder: Path) -> dict[int, ChildProcess]:
    """Return how each process that wrote to `folder` ended, by its id."""
    children: dict[int, ChildProcess] = {}
    for path in folder.glob("*.trace"):
        with suppress(InternalError):  # It is still writing the file, or was killed meanwhile.
            trace = Trace.load(path)
            children.setdefault(trace.head.pid, ChildProcess()).absorb(trace.as_child())
    return children


def thread_stacks(folder: Path) -> Run:
    """Where a hung command's threads are, as `ending_stack` and `ending_details`. Call it before the kill."""
    run, tgkill = Run(), ctypes.CDLL(None).syscall
    for path in folder.glob("*.trace"):
        pid = Trace.load(path).head.pid
        with suppress(OSError):
            if str(path.resolve()) not in Path(f"/proc/{pid}/maps").read_text(errors="surrogateescape"):
                continue
            before, threads = Trace.load(path).head.log.thread_stacks, os.listdir(f"/proc/{pid}/task")
            for thread in threads:
                tgkill({"x86_64": 234, "aarch64": 131}[os.uname().machine], pid, int(thread), int(signal.SIGRTMAX))
            _await_stacks(path, before + len(threads), pid)
        trace = Trace.load(path)
        for each in sorted(trace.head.log.threads[: trace.head.log.thread_stacks], key=lambda each: each.id):
            stack = trace.stack(each.site)
            # The driver and the frameworks keep many idle threads.
            if not all(frame.vendor for frame in stack):
                lines = "".join(f"  {frame.describe(Path.cwd())}\n" for frame in stack)
                run.ending_details += f"Thread {os.fsdecode(each.thread)} of process {pid}:\n{lines}"
                run.ending_stack = run.ending_stack or stack
    return run


def _await_stacks(path: Path, count: int, pid: int) -> None:
    """Wait while a thread that has not answered yet is only short of a core. Some block the signal, and never will."""
    for _ in range(_MOST_POLLS):
        time.sleep(_POLL)
        threads = (int(each.name) for each in Path(f"/proc/{pid}/task").glob("*"))
        if Trace.load(path).head.log.thread_stacks >= count or not any(map(is_runnable, threads)):
            return
