"""A sign of life from a long sweep: a bar on a terminal, and elsewhere a line now and then."""

import math
import os
import shutil
import time
from collections.abc import Callable

_SECONDS, _MOST_SECONDS = 5.0, 60.0
"""Between two lines. The wait doubles each time."""
_SECONDS_TO_FIRST_BAR, _SECONDS_BETWEEN_BARS = 1.0, 0.1
_BAR_WIDTH = 20
# The cursor goes down a line, which may scroll, and comes back to its column. pytest is in the middle of its own line.
_ON_THE_NEXT_LINE = "\x1bD\x1b7\r{}\x1b[K\x1b8\x1b[A"


class Progress:
    def __init__(self, write: Callable[[str], None], is_terminal: bool, tests: int, deadline: float = math.inf) -> None:
        """`write` is given whole lines, or on a terminal what draws the bar."""
        self._write, self._tests, self._deadline = write, tests, deadline
        self._has_bar = is_terminal and os.environ.get("TERM") != "dumb" and not os.environ.get("CI")
        self._name, self._step, self._begun = "", "trial", 0
        self._start, self._wait, self._is_drawn = time.monotonic(), _SECONDS, False
        self._due = self._start + min(_SECONDS, _SECONDS_TO_FIRST_BAR if self._has_bar else math.inf)

    def turn_to(self, name: str, step: str = "trial") -> None:
        self._name, self._step = "".join(each if each.isprintable() else "?" for each in name), step
        self._begun += 1

    def __call__(self, done: int, total: int) -> None:
        if (now := time.monotonic()) < self._due:
            return
        share = min((self._begun - 1 + done / total) / self._tests, 1)
        left = min((now - self._start) * (1 - share) / share if share else math.inf, max(self._deadline - now, 0))
        estimate = f"about {_duration(left)} left" if left < math.inf else "starting"
        among = f" (test {self._begun:,} of {self._tests:,})" if self._tests > 1 else ""
        place = f"{self._step} {done + 1:,} of {total:,} for {self._name}{among}"
        if self._has_bar:
            text = f"[{'#' * int(share * _BAR_WIDTH):.<{_BAR_WIDTH}}] {share:4.0%}, {estimate}: {place}"
            text = text.encode("ascii", "replace").decode()  # A wide letter would make the line wrap.
            self._write(_ON_THE_NEXT_LINE.format(text[: shutil.get_terminal_size().columns - 1]))
            self._due, self._is_drawn = now + _SECONDS_BETWEEN_BARS, True
        else:
            self._write(f"faultcuda: {place}, {estimate}\n")
            self._wait = min(2 * self._wait, _MOST_SECONDS)
            self._due = now + self._wait

    def clear(self) -> None:
        """Call it before anything else is written."""
        if self._is_drawn:
            self._write(_ON_THE_NEXT_LINE.format(""))
            self._is_drawn = False


def _duration(seconds: float) -> str:
    return f"{math.ceil(seconds)} s" if seconds < 100 else f"{seconds / 60:,.0f} min"
