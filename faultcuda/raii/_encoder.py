"""Batches launches into graphs."""

import threading
from collections import OrderedDict
from typing import Self

from ._buffers import Shape
from ._graphs import Graph, GraphExec
from ._launch import Launch
from ._modules import Kernel, current_device
from ._streams import Stream
from ._worker import Task, Worker


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.encoders: dict[int, CommandEncoder] = {}


_per_thread = _PerThread()


class CommandEncoder:
    """Collects launches, and runs each batch as one captured graph. It serves one thread and one device.

    A batch with the same kernels as one of the last `cache_size` updates that one's executable, which is much
    cheaper than making another.
    """

    def __init__(self, cache_size: int = 32) -> None:
        if cache_size < 1:
            raise ValueError(f"cache_size must be at least 1, not {cache_size}")
        self._cache_size = cache_size
        self._cache: OrderedDict[tuple[Kernel, ...], GraphExec] = OrderedDict()
        self._launches: list[Launch] = []
        self._handlers: list[Task] = []
        self.stream = Stream()
        # Capturing `stream` itself would make other threads' use of the default stream an error meanwhile.
        self._capture_stream = Stream(non_blocking=True)
        self._worker = Worker()

    @staticmethod
    def current() -> "CommandEncoder":
        """This thread's encoder for the current device. It is released when the thread ends."""
        encoders, device = _per_thread.encoders, current_device()
        if device not in encoders or not encoders[device].stream:
            encoders[device] = CommandEncoder()
        return encoders[device]

    def launch(self, kernel: Kernel, grid: Shape, block: Shape, *arguments: object, shared: int = 0) -> None:
        """Add a launch to the batch. Its buffers stay alive until it has run. `commit` raises its LaunchError."""
        self._require_open()
        self._launches.append(Launch(kernel, grid, block, arguments, shared))

    def on_completed(self, handler: Task) -> None:
        """Call `handler` on the worker thread when the batch has run. `synchronize` raises its exception."""
        self._require_open()
        self._handlers.append(handler)

    def commit(self) -> None:
        """Start the batch without waiting for it. If this raises, the batch is dropped and the encoder stays usable."""
        self._require_open()
        launches, self._launches = self._launches, []
        handlers, self._handlers = self._handlers, []
        if launches:
            self._executable(launches).launch(self.stream)
        if launches or handlers:
            self._worker.follow(self.stream, [*handlers, launches.clear])

    def synchronize(self) -> None:
        """Commit, then wait for every batch and its handlers."""
        self.commit()
        self.stream.synchronize()
        self._worker.synchronize()

    def close(self) -> None:
        """Drop what was not committed, wait for what was, and release everything. It never raises."""
        self._launches, self._handlers = [], []
        self._worker.close()
        for owner in (*self._cache.values(), self._capture_stream, self.stream):
            owner.close()
        self._cache.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _require_open(self) -> None:
        if not self.stream:
            raise ValueError("this CommandEncoder was closed")

    def _executable(self, launches: list[Launch]) -> GraphExec:
        with Graph.capture(self._capture_stream) as graph:
            for launch in launches:
                launch.submit(self._capture_stream)
        key = tuple(launch.kernel for launch in launches)
        with graph:
            executable = self._cache.pop(key, None)
            if executable is None or not executable.update(graph):
                executable = GraphExec(graph)
        self._cache[key] = executable
        if len(self._cache) > self._cache_size:
            self._cache.popitem(last=False)[1].close()
        return executable
