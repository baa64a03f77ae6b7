"""What the recording cannot show: several devices, late streams, bad memory, and what is not modelled."""

import os
from concurrent.futures import ThreadPoolExecutor

import libraries
import numpy as np
import pytest
from children import run_faultcuda
from cuda.bindings import runtime
from libraries import Buffer, UniqueId, api, create, new_stream

from faultcuda import _sim, inject

pytestmark = pytest.mark.sim
ONE, ZERO = np.ones(1, "f4"), np.zeros(1, "f4")


@pytest.fixture
def ranks():
    with inject(devices="2"):
        communicators = np.zeros(2, "i8")
        assert api.ncclCommInitAll(communicators, 2, 0) == 0
        yield communicators
        runtime.cudaSetDevice(0)
        for each in communicators:
            api.ncclCommDestroy(each)


def on_each_device(make):
    return [(runtime.cudaSetDevice(device), make(device))[1] for device in (0, 1)]


def results_of(buffers):
    def take(device):
        with buffers[device] as buffer:
            return buffer.download().tolist()

    return on_each_device(take)


@pytest.mark.parametrize(
    ("name", "count", "further", "expected"),
    [
        ("AllReduce", 2, [0], [[11, 22, 0, 0], [11, 22, 0, 0]]),
        ("AllReduce", 2, [4], [[5.5, 11, 0, 0], [5.5, 11, 0, 0]]),
        ("Reduce", 2, [1, 1], [[0, 0, 0, 0], [10, 40, 0, 0]]),
        ("ReduceScatter", 2, [3], [[1, 2, 0, 0], [3, 4, 0, 0]]),
        ("Broadcast", 3, [1], [[10, 20, 30, 0], [10, 20, 30, 0]]),
        ("AllGather", 2, [], [[1, 2, 10, 20], [1, 2, 10, 20]]),
        ("Gather", 1, [0], [[1, 10, 0, 0], [0, 0, 0, 0]]),
        ("Scatter", 2, [1], [[10, 20, 0, 0], [30, 40, 0, 0]]),
        ("AlltoAll", 2, [], [[1, 2, 10, 20], [3, 4, 30, 40]]),
    ],
)
def test_a_collective_of_two_devices(ranks, name, count, further, expected):
    sources = on_each_device(lambda device: Buffer(np.arange(1, 5, dtype="f4") * 10**device))
    targets = on_each_device(lambda device: Buffer(np.zeros(4, "f4")))
    statuses = [api.ncclGroupStart()]
    statuses += [getattr(api, f"nccl{name}")(sources[i], targets[i], count, 7, *further, ranks[i], 0) for i in (0, 1)]
    assert [*statuses, api.ncclGroupEnd()] == [0] * 4
    assert results_of(targets) == expected
    results_of(sources)


def test_ranks_on_threads_exchange_messages():
    def run(rank):
        runtime.cudaSetDevice(rank)
        communicator = create("ncclCommInitRank", 2, name, rank)
        with Buffer(ONE + rank) as sent, Buffer(ZERO) as received:
            api.ncclGroupStart()
            api.ncclRecv(received, 1, 7, 1 - rank, communicator, 0), api.ncclSend(sent, 1, 7, 1 - rank, communicator, 0)
            api.ncclGroupEnd()
            return received.download()[0], api.ncclCommDestroy(communicator)

    api.ncclGetUniqueId(np.frombuffer(name := UniqueId(), "u1"))
    with inject(devices="2"), ThreadPoolExecutor(2) as pool:
        assert list(pool.map(run, [0, 1])) == [(2, 0), (1, 0)]


def test_collectives_pair_in_the_order_of_their_issue(ranks):
    streams = on_each_device(lambda device: [new_stream(), new_stream()])
    first, second = (on_each_device(lambda device, size=size: Buffer(ONE * size)) for size in (1, 100))
    with inject(streams="late"):
        for index, buffers in enumerate([first, second]):
            for rank in 0, 1:
                api.ncclAllReduce(buffers[rank], buffers[rank], 1, 7, 0, ranks[rank], streams[rank][index])
        runtime.cudaStreamSynchronize(streams[0][1])
        assert (results_of(first), results_of(second)) == ([[2], [2]], [[200], [200]])
    list(map(runtime.cudaStreamDestroy, streams[0] + streams[1]))


@pytest.mark.parametrize(("count", "kind", "status"), [(8, 0, 0), (2, 2, 0), (1, 7, 700), (4, 7, 700)])
def test_a_message_is_bytes_and_the_ranks_must_agree_on_how_many(ranks, count, kind, status):
    sent, received = buffers = on_each_device(lambda device: Buffer(np.full(4, 1.5 - device * 1.5, "f4")))
    api.ncclSend(sent, 2, 7, 1, ranks[0], 0), api.ncclRecv(received, count, kind, 0, ranks[1], 0)
    assert runtime.cudaDeviceSynchronize()[0] == status
    assert not status or "ranks disagree: rank 0 issued a message of 8 bytes" in _sim.faults()[-1]
    _sim.recover()
    assert results_of(buffers)[1] == ([0] * 4 if status else [1.5, 1.5, 0, 0])


@pytest.mark.parametrize(("devices", "fault", "status"), [((0, 1), 3, 0), ((0, 1), 2, 4), ((0, 0), 3, 5)])
def test_a_group_of_new_ranks_fails_with_any_of_them(devices, fault, status):
    api.ncclGetUniqueId(np.frombuffer(name := UniqueId(), "u1"))
    made = np.zeros((2, 1), "i8")
    with inject(devices="2"), inject(ncclCommInitRank="system_error", nth=fault):
        api.ncclGroupStart()
        for rank, device in enumerate(devices):
            runtime.cudaSetDevice(device), api.ncclCommInitRank(made[rank], 2, name, rank)
        assert api.ncclGroupEnd() == status
        api.ncclCommInitRank(0, 0, name, 0), runtime.cudaSetDevice(0), list(map(api.ncclCommAbort, made[:, 0]))


def test_ranks_that_do_not_block_are_in_progress_until_all_have_come():
    api.ncclGetUniqueId(np.frombuffer(name := UniqueId(), "u1"))
    made, states = np.zeros((2, 1), "i8"), np.zeros((2, 1), "i4")
    with inject(devices="2"):
        for rank in 1, 0:
            runtime.cudaSetDevice(rank), api.ncclCommInitRankConfig(made[rank], 2, name, rank, np.zeros(20, "i4"))
            api.ncclCommGetAsyncError(made[1, 0], states[rank])
        list(map(api.ncclCommDestroy, made[:, 0]))
    assert states.tolist() == [[0], [7]]


def test_a_rank_waits_for_the_others_until_it_is_aborted(ranks):
    with Buffer(ONE) as x:
        api.ncclAllReduce(x, x, 1, 7, 0, ranks[0], 0)
        assert runtime.cudaStreamQuery(0)[0] == runtime.cudaError_t.cudaErrorNotReady
        assert (api.ncclCommAbort(ranks[0]), x.download()) == (0, 1)
        ranks[0] = 0


@pytest.mark.parametrize(("waits", "expected"), [(True, 6), (False, 4)])
def test_late_streams_show_a_missing_wait_between_two_handles(waits, expected):
    streams, handles = [new_stream(), new_stream()], [create("cublasCreate") for _ in range(2)]
    list(map(api.cublasSetStream, handles, streams))
    with Buffer(2 * ONE) as x, Buffer(2 * ONE) as y, inject(streams="late"):
        api.cublasSscal(handles[0], 1, 2 * ONE, x, 1)
        if waits:
            runtime.cudaStreamSynchronize(streams[0])
        api.cublasSaxpy(handles[1], 1, ONE, x, 1, y, 1)
        assert y.download() == expected
    list(map(api.cublasDestroy, handles)), list(map(runtime.cudaStreamDestroy, streams))


@pytest.mark.parametrize(("missing", "status"), [(0, 0), (1, 700)])
def test_a_workspace_that_is_too_small_faults(missing, status):
    solver, length = create("cusolverDnCreate"), np.zeros(1, "i4")
    with Buffer(np.eye(8)) as a, Buffer(length) as info:
        api.cusolverDnDgetrf_bufferSize(solver, 8, 8, a, 8, length)
        with Buffer(np.zeros(length[0] - missing)) as work:
            assert api.cusolverDnDgetrf(solver, 8, 8, a, 8, work, 0, info) == 0
            assert runtime.cudaDeviceSynchronize()[0] == status
            assert not status or "cusolverDnDgetrf needs 64 bytes for `work`" in _sim.faults()[-1]
            _sim.recover()
    api.cusolverDnDestroy(solver)


@pytest.mark.parametrize(("sets_stream", "status"), [(False, 700), (True, 0)])
def test_a_workspace_that_was_freed_faults_unless_cublas_has_let_go_of_it(sets_stream, status):
    blas = create("cublasCreate")
    with Buffer(np.zeros(1024, "u1")) as work:
        api.cublasSetWorkspace(blas, work, 1024)
    if sets_stream:
        api.cublasSetStream(blas, 0)
    with Buffer(ONE) as a, Buffer(ONE) as c:
        api.cublasSgemm(blas, 0, 0, 1, 1, 1, ONE, a, 1, a, 1, ZERO, c, 1)
        assert runtime.cudaDeviceSynchronize()[0] == status
        _sim.recover()
    api.cublasDestroy(blas)


@pytest.mark.parametrize("pointer_mode", [0, 1])
def test_what_is_multiplied_by_zero_is_not_read(pointer_mode):
    api.cublasSetPointerMode(blas := create("cublasCreate"), pointer_mode)
    with Buffer(ZERO) as zero, Buffer(ONE) as one, Buffer(ONE * np.nan) as a, Buffer(3 * ONE) as y:
        alpha, beta = (zero, one) if pointer_mode else (ZERO, ONE)
        api.cublasSaxpy(blas, 1, alpha, a, 1, y, 1)
        api.cublasSgemv(blas, 0, 1, 1, alpha, a, 1, a, 1, beta, y, 1)
        api.cublasSgemm(blas, 0, 0, 1, 1, 1, alpha, a, 1, a, 1, beta, y, 1)
        assert y.download() == 3
    api.cublasDestroy(blas)


def test_a_handle_or_a_descriptor_of_another_kind_is_refused():
    solver, lt = create("cusolverDnCreate"), create("cublasLtCreate")
    layout = create("cublasLtMatrixLayoutCreate", 0, 1, 1, 1)
    assert api.cublasSscal(solver, 0, ONE, 0, 1) == 1
    assert api.cublasLtMatmul(lt, layout, ONE, 0, layout, 0, layout, ONE, 0, layout, 0, layout, 0, 0, 0, 0) == 7
    api.cusolverDnDestroy(solver), api.cublasLtDestroy(lt), api.cublasLtMatrixLayoutDestroy(layout)


@pytest.mark.parametrize("threads", ["1", ""])
def test_a_large_product(monkeypatch, threads):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", threads)
    blas, (a, b) = create("cublasCreate"), np.random.default_rng(1).random((2, 513, 513), "f4")
    with Buffer(a) as left, Buffer(b) as right, Buffer(a * np.nan) as product:
        assert api.cublasSgemm(blas, 0, 1, 513, 513, 513, 2 * ONE, left, 513, right, 513, ZERO, product, 513) == 0
        np.testing.assert_allclose(product.download().T, 2 * a.T @ b, rtol=1e-4)
    api.cublasDestroy(blas)


def run_script(folder, verb, text):
    (folder / "script.py").write_text(f"from libraries import *\n{text}")
    options = ["--fail-under=1"] * (verb == "sweep")
    return run_faultcuda(
        folder, "sim", verb, *options, "--", "python", "script.py", PYTHONPATH=os.path.dirname(libraries.__file__)
    )


@pytest.mark.parametrize(
    "call",
    [
        "cusparseSpMV(create('cusparseCreate'), *[0] * 9)",
        "ncclCommSplit(create('ncclCommInitAll', 1, 0), 0, 0, np.zeros(1), 0)",
    ],
)
def test_what_is_not_modelled_is_named_and_is_no_finding(tmp_path, call):
    done = run_script(tmp_path, "sweep", f"assert not api.{call}")
    assert f"The simulator does not model {call.partition('(')[0]}" in done.stderr
    assert (done.status, done.report["findings"]) == (1, [])


@pytest.mark.slow
def test_a_getter_with_no_status_is_kept_from_the_simulators_descriptor(tmp_path):
    call = "load('cusparse').cusparseGetMatType(ctypes.c_void_p(create('cusparseCreateMatDescr')))"
    done = run_script(tmp_path, "run", call)
    assert (done.status, "does not model cusparseGetMatType" in done.stderr) == (0, True)


def test_a_note_says_that_random_numbers_are_not_a_gpus(tmp_path):
    done = run_script(tmp_path, "run", "api.curandGenerate(create('curandCreateGeneratorHost', 100), np.zeros(2), 2)")
    assert "they are not those of a GPU" in done.stderr
