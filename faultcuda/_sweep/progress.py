"""A sign of life from a long sweep."""

import time
from collections.abc import Callable

_SECONDS = 5


class Progress:
    def __init__(self, name: str, show: Callable[[str], None], step: str = "trial") -> None:
        self._name, self._show, self._step = name, show, step
        self._shown = time.monotonic()

    def turn_to(self, name: str) -> None:
        self._name = name

    def __call__(self, done: int, total: int) -> None:
        if time.monotonic() - self._shown >= _SECONDS:
            self._shown = time.monotonic()
            self._show(f"faultcuda: {self._step} {done + 1:,} of {total:,} for {self._name}")
