"""Reading what faulthandler writes when a Python process crashes."""

import re
import signal
from typing import NamedTuple

from faultcuda._records import Stack
from faultcuda._records.python_frames import make_stack

_FRAME = re.compile(r'  File "(.*)", line (\d+) in (.*)')
_SIGNALS = {
    "Aborted": signal.SIGABRT,
    "Bus error": signal.SIGBUS,
    "Floating": signal.SIGFPE,
    "Illegal instruction": signal.SIGILL,
    "Segmentation fault": signal.SIGSEGV,
}
_THREAD = re.compile(r"^(.*)\(most recent call first\):\n((?:  .*\n?)*)", re.MULTILINE)


class DumpedThread(NamedTuple):
    is_current: bool
    """In a crash, whether it is the one to blame."""
    frames: list[tuple[str, int, str]]
    """The path, the line and the function of each, innermost first."""

    @property
    def stack(self) -> Stack:
        return make_stack((*frame, "") for frame in self.frames)


def died_of(number: int) -> str:
    """Return the `ending` of a process that this signal ended."""
    return f"died of {signal.Signals(number).name if number in list(signal.Signals) else f'signal {number}'}"


def threads_in(dump: str) -> list[DumpedThread]:
    """The main thread is dumped last."""
    return [
        DumpedThread(
            title.startswith("Current"), [(path, int(line), name) for path, line, name in _FRAME.findall(text)]
        )
        for title, text in _THREAD.findall(dump)
        if "C stack" not in title
    ]


def crashes_in(dump: str) -> list[tuple[str, Stack]]:
    """Return the ending of each process that crashed, with the stack of the thread to blame."""
    crashes = []
    for part in dump.split("Fatal Python error: ")[1:]:
        number = next((number for cause, number in _SIGNALS.items() if part.startswith(cause)), None)
        if number and (blamed := next((each for each in threads_in(part) if each.is_current), None)):
            crashes.append((died_of(number), blamed.stack))
    return crashes
