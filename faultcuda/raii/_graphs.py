"""Graphs, their capture and their executables."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from cuda.bindings import runtime

from ._handle import CudaHandle
from ._status import Result, check, succeeded
from ._streams import Stream, handle_of


class Graph(CudaHandle):
    """A graph: an empty one, or what `Graph.capture` recorded."""

    def __init__(self) -> None:
        super().__init__(check(runtime.cudaGraphCreate(0), "create a graph"), _destroy_graph)

    @classmethod
    @contextmanager
    def capture(cls, stream: Stream) -> Iterator[Self]:
        """Record the block's work on `stream`. The graph is usable after the block, and the capture always ends."""
        graph = cls.__new__(cls)
        CudaHandle.__init__(graph, None, _destroy_graph)
        # In a stricter mode, a buffer that the collector happened to free meanwhile would invalidate the capture.
        relaxed = runtime.cudaStreamCaptureMode.cudaStreamCaptureModeRelaxed
        check(runtime.cudaStreamBeginCapture(stream.handle, relaxed), "begin a capture")
        try:
            yield graph
        except BaseException:
            if succeeded(ended := runtime.cudaStreamEndCapture(stream.handle)):
                succeeded(_destroy_graph(ended[1]))
            raise
        graph.reset(check(runtime.cudaStreamEndCapture(stream.handle), "end a capture"))


class GraphExec(CudaHandle):
    """A graph made ready to run. It does not need the graph afterwards."""

    def __init__(self, graph: Graph) -> None:
        handle = check(runtime.cudaGraphInstantiate(graph.handle, 0), "instantiate a graph")
        super().__init__(handle, lambda executable: runtime.cudaGraphExecDestroy(executable))

    def update(self, graph: Graph) -> bool:
        """Take over the arguments of `graph`. Return False if it differs too much and needs its own executable."""
        result = runtime.cudaGraphExecUpdate(self.handle, graph.handle)
        if result[0] == runtime.cudaError_t.cudaErrorGraphExecUpdateFailure:
            return succeeded(result)
        check(result, "update a graph executable")
        return True

    def launch(self, stream: Stream | None = None) -> None:
        check(runtime.cudaGraphLaunch(self.handle, handle_of(stream)), "launch a graph")


def _destroy_graph(graph: Any) -> Result:
    result: Result = runtime.cudaGraphDestroy(graph)
    return result
