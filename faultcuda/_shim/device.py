"""The shim's own calls to the device. They are not traced, cannot be failed and leave the last error alone."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .._catalog import bindings
from .._errors import Unmodelled
from .._native import demangle

Real = Callable[..., tuple[Any, ...]]


class Device:
    def __init__(
        self,
        name: str,
        bind: Callable[[str, Real], Real],
        faults: Callable[[], list[str]] = list,
        recover: Callable[[], None] = lambda: None,
    ) -> None:
        self.name = name
        self.faults = faults
        """What the device can tell of its kernels' faults."""
        self.recover = recover
        """Makes it work again after one, if it can."""
        self._bind = bind
        self._bound: dict[str, Real] = {}

    def function(self, name: str) -> Real:
        """A function of cuda.bindings, as this device performs it."""
        if name not in self._bound:
            self._bound[name] = self._bind(name, bindings.functions()[name])
        return self._bound[name]

    def ask(self, name: str, *args: Any) -> Any:
        """The call's last output, or None if it fails."""
        with suppress(Unmodelled, TypeError, RuntimeError):  # The last is a function that the driver lacks.
            status, *outputs = self.function(name)(*args)
            return outputs[-1] if outputs and not int(status) else None
        return None

    def context(self) -> int:
        return int(self.ask("cuCtxGetCurrent") or 0)

    def kernel_name(self, kernel: int) -> str:
        name = kernel and (self.ask("cuFuncGetName", kernel) or self.ask("cuKernelGetName", kernel))
        return demangle(name) if name else ""

    def invalidate_capture(self, stream: int) -> None:
        """A query is one of the things that a capture forbids."""
        if int(self.ask("cuStreamIsCapturing", stream) or 0):
            self.ask("cuStreamQuery", stream)

    def end_capture(self, stream: int) -> None:
        if graph := int(self.ask("cuStreamEndCapture", stream) or 0):
            self.ask("cuGraphDestroy", graph)
