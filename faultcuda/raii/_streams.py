"""Streams and events."""

from typing import Any

from cuda.bindings import runtime

from ._handle import CudaHandle
from ._status import check


class Stream(CudaHandle):
    """A stream. Unless it is `non_blocking`, its work is ordered with that of the default stream."""

    def __init__(self, *, non_blocking: bool = False) -> None:
        flags = runtime.cudaStreamNonBlocking if non_blocking else runtime.cudaStreamDefault
        handle = check(runtime.cudaStreamCreateWithFlags(flags), "create a stream")
        super().__init__(handle, lambda stream: runtime.cudaStreamDestroy(stream))

    def wait(self, event: "Event") -> None:
        """Hold later work back until `event` has happened. The host does not wait."""
        check(runtime.cudaStreamWaitEvent(self.handle, event.handle, 0), "make a stream wait for an event")

    def synchronize(self) -> None:
        check(runtime.cudaStreamSynchronize(self.handle), "finish a stream's work")


class Event(CudaHandle):
    """A point in a stream's work."""

    def __init__(self, *, timing: bool = False) -> None:
        flags = runtime.cudaEventDefault if timing else runtime.cudaEventDisableTiming
        handle = check(runtime.cudaEventCreateWithFlags(flags), "create an event")
        super().__init__(handle, lambda event: runtime.cudaEventDestroy(event))

    def record(self, stream: Stream | None = None) -> None:
        check(runtime.cudaEventRecord(self.handle, handle_of(stream)), "record an event")

    def synchronize(self) -> None:
        check(runtime.cudaEventSynchronize(self.handle), "wait for an event")

    def milliseconds_since(self, start: "Event") -> float:
        """Both events need `timing=True`, and must have happened."""
        return float(check(runtime.cudaEventElapsedTime(start.handle, self.handle), "time two events"))


def handle_of(stream: Stream | None) -> Any:
    """None stands for the default stream."""
    return 0 if stream is None else stream.handle
