"""Failing a library's call, on either device."""

import numpy as np
import pytest
from cuda.bindings import nvrtc, runtime
from libraries import Buffer, api, check, create, new_stream

from faultcuda import inject

ONE = np.ones(1, "f4")
LIBRARIES = [
    ("cublas", "cublasCreate", (), "cublasDestroy", "alloc_failed", 3),
    ("cublas", "cublasLtMatmulDescCreate", (68, 0), "cublasLtMatmulDescDestroy", "CUBLAS_STATUS_INTERNAL_ERROR", 14),
    ("cusolver", "cusolverDnCreate", (), "cusolverDnDestroy", "alloc_failed", 2),
    ("cufft", "cufftPlan1d", (8, 0x29, 1), "cufftDestroy", "setup_failed", 7),
    ("curand", "curandCreateGenerator", (100,), "curandDestroyGenerator", "oom", 102),
    ("cusparse", "cusparseCreateMatDescr", (), "cusparseDestroyMatDescr", "insufficient_resources", 11),
    ("cudnn", "cudnnCreateTensorDescriptor", (), "cudnnDestroyTensorDescriptor", "bad_param_null_pointer", 2002),
    ("nccl", "ncclCommInitAll", (1, 0), "ncclCommDestroy", "ncclSystemError", 2),
]


@pytest.mark.parametrize(("library", "maker", "arguments", "releaser", "error", "status"), LIBRARIES)
def test_a_call_fails_once_by_its_name_or_its_librarys(library, maker, arguments, releaser, error, status):
    for calls in maker, library:
        with inject(**{calls: error}), pytest.raises(RuntimeError, match=f"status {status}$"):
            create(maker, *arguments)
    with inject(create="oom"):
        with pytest.raises(RuntimeError):
            create(maker, *arguments)
        assert getattr(api, releaser)(create(maker, *arguments)) == 0


@pytest.fixture
def blas():
    yield (handle := create("cublasCreate"))
    api.cublasDestroy(handle)


def test_a_failed_call_computes_nothing_and_sets_no_last_error(blas):
    with Buffer(ONE) as x, inject(cublasSscal="execution_failed", nth=2):
        assert [api.cublasSscal(blas, 1, 2 * ONE, x, 1), api.cublasSscal_64(blas, 1, 5 * ONE, x, 1)] == [0, 13]
        assert (x.download(), runtime.cudaGetLastError()[0]) == (2, 0)


def test_a_sticky_error_fails_a_librarys_work_and_not_its_settings(blas):
    with Buffer(ONE) as x, inject(sync="illegal_address"):
        assert runtime.cudaDeviceSynchronize()[0] == 700
        assert [api.cublasSscal(blas, 1, ONE, x, 1), api.cublasSetPointerMode(blas, 0)] == [13, 0]


def test_a_librarys_call_can_bring_a_sticky_error(blas):
    with Buffer(ONE) as x, inject(cublas="illegal_address"):
        assert [api.cublasSscal(blas, 1, ONE, x, 1), runtime.cudaDeviceSynchronize()[0]] == [13, 700]


def test_info_is_set_in_stream_order_and_at_each_launch_of_a_graph(blas):
    stream = new_stream()
    api.cublasSetStream(blas, stream)
    with Buffer(np.eye(2)) as a, Buffer(np.array([int(a)])) as pointers, Buffer(np.full(1, 7, "i4")) as info:
        api.cublasDgetrfBatched(blas, 2, pointers, 2, 0, info, 1)
        assert info.download() == 0
        with inject(cublas="info"):
            assert api.cublasSetPointerMode(blas, 0) == 0
            check(runtime.cudaStreamBeginCapture(stream, runtime.cudaStreamCaptureMode(0)))
            assert api.cublasDgetrfBatched(blas, 2, pointers, 2, 0, info, 1) == 0
            graph = check(runtime.cudaStreamEndCapture(stream))
            executable = check(runtime.cudaGraphInstantiate(graph, 0))
            assert info.download() == 0
            check(runtime.cudaGraphLaunch(executable, stream))
            assert info.download() == 1
            runtime.cudaGraphExecDestroy(executable), runtime.cudaGraphDestroy(graph)
    runtime.cudaStreamDestroy(stream)


def test_info_is_found_among_many_arguments():
    solver, length = create("cusolverDnCreate"), np.zeros(1, "i4")
    with Buffer(np.diag([1.0, 2])) as a, Buffer(np.zeros(2)) as w, Buffer(length) as info:
        first = solver, 0, 1003, 0, 2, a, 2, 0.0, 9.0, 0, 0, np.zeros(1, "i4"), w
        api.cusolverDnDsyevdx_bufferSize(*first, length)
        with Buffer(np.zeros(length[0])) as work, inject(cusolver="info"):
            assert api.cusolverDnDsyevdx(*first, work, length[0], info) == 0
        assert (info.download().tolist(), w.download().tolist()) == ([1], [1, 2])
    api.cusolverDnDestroy(solver)


@pytest.fixture(scope="module")
def communicator():
    yield (made := create("ncclCommInitAll", 1, 0))
    api.ncclCommDestroy(made)


@pytest.mark.parametrize("calls", ["ncclAllReduce", "ncclCommGetAsyncError", "nccl"])
def test_an_asynchronous_error_shows_only_to_whoever_asks(communicator, calls):
    state = np.full(1, -1, "i4")
    with Buffer(ONE) as x, inject(**{calls: "async_error"}):
        assert api.ncclAllReduce(x, x, 1, 7, 0, communicator, 0) == 0
        assert [api.ncclCommGetAsyncError(communicator, state), state[0]] == [0, 6]


@pytest.mark.parametrize(("calls", "statuses"), [("ncclRecv", [0, 2, 4]), ("ncclGroupEnd", [0, 0, 2])])
def test_a_failure_ends_its_group_so_that_the_next_one_runs(communicator, calls, statuses):
    def exchange():
        api.ncclGroupStart()
        return [
            api.ncclSend(x, 1, 7, 0, communicator, 0),
            api.ncclRecv(y, 1, 7, 0, communicator, 0),
            api.ncclGroupEnd(),
        ]

    with Buffer(ONE) as x, Buffer(0 * ONE) as y, inject(**{calls: "system_error"}):
        assert exchange() == statuses
        x.upload(3 * ONE)
        assert (exchange(), y.download()) == ([0, 0, 0], 3)


def test_nvrtc_fails_through_its_own_bindings():
    with inject(nvrtcCompileProgram="compilation"):
        _, program = nvrtc.nvrtcCreateProgram(b"", b"empty.cu", 0, [], [])
        assert [int(nvrtc.nvrtcCompileProgram(program, 0, [])[0]) for _ in range(2)] == [6, 0]
        nvrtc.nvrtcDestroyProgram(program)
