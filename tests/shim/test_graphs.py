"""What captures and graphs acquire and release as a side effect, in both shims' ledgers."""

import threading

import pytest
from both_shims import SHIMS
from calls import ok, struct
from cuda.bindings import driver as cu

from faultcuda import inject
from faultcuda._catalog import bindings
from faultcuda._intercept.python import Watch

GLOBAL, RELAXED = cu.CUstreamCaptureMode(0), cu.CUstreamCaptureMode(2)
PER_THREAD = 2


def live(watch, kind):
    return [(each.function, each.size) for each in watch.live() if each.resource == kind]


def open_captures(watch):
    watch.sum_up()
    return watch.log.run.open_captures


def bad_releases(watch):
    watch.sum_up()
    return [(each.call.function, each.earlier and each.earlier.function) for each in watch.log.run.bad_releases]


@pytest.fixture
def stream(cuda):
    yield (stream := ok(cuda.cuStreamCreate(1)))
    cuda.cuStreamDestroy(stream)


def captured(cuda, stream, work):
    """Return an executable of what `work` does, and the last output of that."""
    ok(cuda.cuStreamBeginCapture(stream, RELAXED))
    output = ok(work())
    executable = ok(cuda.cuGraphInstantiate(graph := ok(cuda.cuStreamEndCapture(stream)), 0))
    ok(cuda.cuGraphDestroy(graph))
    return executable, output


def launch(cuda, executable, stream):
    ok(cuda.cuGraphLaunch(executable, stream))
    ok(cuda.cuStreamSynchronize(stream))


def allocation_node(cuda, graph):
    wanted = struct(
        cu.CUDA_MEM_ALLOC_NODE_PARAMS,
        bytesize=4096,
        poolProps__allocType=cu.CUmemAllocationType(1),
        poolProps__location__type=cu.CUmemLocationType(1),
    )
    ok(cuda.cuGraphAddMemAllocNode(graph, None, 0, wanted))
    return int(wanted.dptr)


def add_child(cuda, parent, child, move):
    if bindings.major_version() < 13:
        pytest.skip("needs cuda-bindings 13")
    ownership = cu.CUgraphChildGraphNodeOwnership(move)
    node = struct(cu.CUgraphNodeParams, type=cu.CUgraphNodeType(4), graph__graph=child, graph__ownership=ownership)
    ok(cuda.cuGraphAddNode(parent, None, None, 0, node))


@pytest.mark.parametrize("invalidated", [False, True])
def test_destroying_a_capturing_stream_ends_its_capture(cuda, watch, invalidated):
    ok(cuda.cuStreamBeginCapture(stream := ok(cuda.cuStreamCreate(1)), RELAXED))
    if invalidated:
        assert cuda.cuStreamQuery(stream) == (900,)
    ok(cuda.cuStreamDestroy(stream))
    assert open_captures(watch) == []


def test_destroying_another_stream_does_not(cuda, watch, stream):
    ok(cuda.cuStreamBeginCapture(stream, RELAXED))
    ok(cuda.cuStreamDestroy(ok(cuda.cuStreamCreate(1))))
    assert [each.function for each in open_captures(watch)] == ["cuStreamBeginCapture"]


def by_a_fault(cuda, stream):
    with inject(capture="capture_invalidated"):
        assert cuda.cuStreamEndCapture(stream)[0] == 901


def by_a_forbidden_call(cuda, stream):
    assert (cuda.cuStreamQuery(stream)[0], cuda.cuStreamEndCapture(stream)[0]) == (900, 901)


def on_the_wrong_thread(cuda, stream):
    context, statuses = ok(cuda.cuCtxGetCurrent()), []
    other = threading.Thread(
        target=lambda: statuses.extend([cuda.cuCtxSetCurrent(context)[0], cuda.cuStreamEndCapture(stream)[0]])
    )
    other.start(), other.join()
    assert statuses == [0, 908]


def with_its_stream(cuda, stream):
    ok(cuda.cuStreamDestroy(stream))


@pytest.mark.parametrize("fail", [by_a_fault, by_a_forbidden_call, on_the_wrong_thread, with_its_stream])
def test_a_failed_capture_destroys_the_graph_that_it_was_given(cuda, watch, fail):
    stream, graph = ok(cuda.cuStreamCreate(1)), ok(cuda.cuGraphCreate(0))
    ok(cuda.cuStreamBeginCaptureToGraph(stream, graph, None, None, 0, GLOBAL))
    fail(cuda, stream)
    assert live(watch, "graph") == []
    assert cuda.cuGraphDestroy(graph) == (1,)  # On a GPU it would be a use after free, so the shim answers it.
    ender = "cuStreamDestroy" if fail is with_its_stream else "cuStreamEndCapture"
    assert (bad_releases(watch), watch.log.run.open_captures) == ([("cuGraphDestroy", ender)], [])
    fail is with_its_stream or cuda.cuStreamDestroy(stream)


def test_a_capture_that_succeeds_leaves_the_graph_to_its_maker(cuda, watch, stream):
    ok(cuda.cuStreamBeginCaptureToGraph(stream, graph := ok(cuda.cuGraphCreate(0)), None, None, 0, GLOBAL))
    assert (ok(cuda.cuStreamEndCapture(stream)), live(watch, "graph")) == (graph, [("cuGraphCreate", 0)])
    assert (cuda.cuGraphDestroy(graph), bad_releases(watch)) == ((0,), [])


def test_the_graph_of_a_capture_that_faultcuda_ended_can_still_be_destroyed(cuda, watch, stream):
    graph, inner = ok(cuda.cuGraphCreate(0)), Watch(watch.shim)
    inner.engage()
    ok(cuda.cuStreamBeginCaptureToGraph(stream, graph, None, None, 0, GLOBAL))
    watch.shim.settle()
    inner.close()
    assert (cuda.cuGraphDestroy(graph), bad_releases(watch)) == ((0,), [])


def test_each_thread_captures_its_own_default_stream(cuda, watch):
    context = ok(cuda.cuCtxGetCurrent())

    def capture():
        ok(cuda.cuCtxSetCurrent(context))
        ok(cuda.cuStreamBeginCapture(PER_THREAD, RELAXED))
        ok(cuda.cuGraphDestroy(ok(cuda.cuStreamEndCapture(PER_THREAD))))

    ok(cuda.cuStreamBeginCapture(PER_THREAD, RELAXED))
    other = threading.Thread(target=capture)
    other.start(), other.join()
    assert len(open_captures(watch)) == 1
    ok(cuda.cuGraphDestroy(ok(cuda.cuStreamEndCapture(PER_THREAD))))


@pytest.mark.parametrize(("move", "graphs"), [(1, 0), (0, 1)], ids=["moved", "cloned"])
def test_a_child_graph_goes_with_its_parent_only_if_it_was_moved(cuda, watch, move, graphs):
    parent, child = ok(cuda.cuGraphCreate(0)), ok(cuda.cuGraphCreate(0))
    add_child(cuda, parent, child, move)
    ok(cuda.cuGraphDestroy(parent))
    assert len(live(watch, "graph")) == graphs
    assert cuda.cuGraphDestroy(child) == (move,)
    assert bad_releases(watch) == [("cuGraphDestroy", "cuGraphAddNode")] * move


@pytest.mark.parametrize("mover", SHIMS.values(), ids=SHIMS)
def test_either_shim_may_move_the_other_s_graph(cuda, watch, mover):
    add_child(mover, parent := ok(cuda.cuGraphCreate(0)), ok(cuda.cuGraphCreate(0)), move=1)
    ok(cuda.cuGraphDestroy(parent))
    assert live(watch, "graph") == []


@pytest.mark.parametrize("nested", [False, True])
def test_an_allocation_node_allocates_at_each_launch_and_outlives_its_graph(cuda, watch, stream, nested):
    pointer = allocation_node(cuda, graph := ok(cuda.cuGraphCreate(0)))
    if nested:
        add_child(cuda, parent := ok(cuda.cuGraphCreate(0)), graph, move=1)
        graph = parent
    executable = ok(cuda.cuGraphInstantiate(graph, 0))
    assert live(watch, "memory") == []
    launch(cuda, executable, stream)
    ok(cuda.cuMemFree(pointer))
    assert live(watch, "memory") == []
    launch(cuda, executable, stream)
    ok(cuda.cuGraphExecDestroy(executable)), ok(cuda.cuGraphDestroy(graph))
    assert live(watch, "memory") == [("cuGraphLaunch", 4096)]
    assert (cuda.cuMemFree(pointer), bad_releases(watch)) == ((0,), [])


def test_a_captured_free_frees_when_its_graph_is_launched(cuda, watch, stream):
    allocating, pointer = captured(cuda, stream, lambda: cuda.cuMemAllocAsync(512, stream))
    freeing, _ = captured(cuda, stream, lambda: cuda.cuMemFreeAsync(pointer, stream))
    for _ in range(2):
        launch(cuda, allocating, stream)
        assert live(watch, "memory") == [("cuGraphLaunch", 512)]
        launch(cuda, freeing, stream)
        assert live(watch, "memory") == []
    ok(cuda.cuGraphExecDestroy(allocating)), ok(cuda.cuGraphExecDestroy(freeing))
    assert bad_releases(watch) == []


def test_a_free_node_may_name_memory_that_is_not_allocated_just_now(cuda, watch, stream):
    allocating, pointer = captured(cuda, stream, lambda: cuda.cuMemAllocAsync(512, stream))
    launch(cuda, allocating, stream)
    ok(cuda.cuMemFreeAsync(pointer, stream))
    ok(cuda.cuStreamSynchronize(stream))
    freeing, _ = captured(cuda, stream, lambda: cuda.cuMemFreeAsync(pointer, stream))
    launch(cuda, allocating, stream)
    launch(cuda, freeing, stream)
    ok(cuda.cuGraphExecDestroy(allocating)), ok(cuda.cuGraphExecDestroy(freeing))
    assert (live(watch, "memory"), bad_releases(watch)) == ([], [])


def test_a_graph_that_frees_what_it_allocates_leaves_nothing(cuda, watch, stream):
    executable, _ = captured(cuda, stream, lambda: cuda.cuMemFreeAsync(ok(cuda.cuMemAllocAsync(8, stream)), stream))
    launch(cuda, executable, stream)
    ok(cuda.cuGraphExecDestroy(executable))
    assert live(watch, "memory") == []
