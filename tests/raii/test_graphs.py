import numpy as np
import pytest
from cuda.bindings import runtime

from faultcuda.raii import DeviceBuffer, Graph, GraphExec, LaunchError, Stream, launch


@pytest.fixture
def increments(increment, counter):
    def capture(*steps):
        with Stream() as stream, Graph.capture(stream) as graph:
            for step in steps:
                launch(increment, 1, 1, counter, np.int32(step), stream=stream)
        return graph

    return capture


def test_a_graph_runs_only_when_launched(increments, counter):
    executable = GraphExec(increments(1, 10))
    assert counter.download() == 0
    executable.launch()
    executable.launch()
    GraphExec(Graph()).launch()
    assert counter.download() == 22


def test_update_takes_new_arguments_but_no_new_shape(increments, counter):
    executable = GraphExec(increments(1))
    assert executable.update(increments(5))
    assert not executable.update(increments(7, 7))
    assert not runtime.cudaPeekAtLastError()[0]
    executable.launch()
    assert counter.download() == 5


@pytest.mark.parametrize(("threads", "error"), [(2048, LaunchError), (-1, ValueError)])
def test_an_error_ends_the_capture(threads, error, increment, counter):
    with Stream() as stream:
        with pytest.raises(error), Graph.capture(stream) as graph:
            launch(increment, 1, threads, counter, np.int32(1), stream=stream)
        assert not graph
        launch(increment, 1, 1, counter, np.int32(3), stream=stream)
        stream.synchronize()
    assert counter.download() == 3


def test_a_buffer_may_be_finalized_during_a_capture(increment, counter):
    garbage = DeviceBuffer(8)
    with Stream(non_blocking=True) as stream, Graph.capture(stream) as graph:
        launch(increment, 1, 1, counter, np.int32(1), stream=stream)
        del garbage
    GraphExec(graph).launch()
    assert counter.download() == 1
