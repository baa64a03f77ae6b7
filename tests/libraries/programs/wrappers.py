"""Wrappers of the libraries. Each has one bug, unless it is `fixed`."""

from contextlib import ExitStack

import numpy as np
from cuda.bindings import nvrtc
from libraries import Buffer, api, create


def require(status):
    if status:
        raise RuntimeError(f"failed with status {int(status)}")


def scale(fixed):
    with ExitStack() as scope:
        scope.callback(api.cublasDestroy, blas := create("cublasCreate"))
        x = scope.enter_context(Buffer(np.ones(2, "f4")))
        status = api.cublasSscal(blas, 2, np.full(1, 3, "f4"), x, 1)
        require(fixed and status)
        return x.download().tolist()


def plan_twice(fixed):
    plan = create("cufftPlan1d", 8, 0x29, 1)
    try:
        api.cufftDestroy(plan)
        plan = None if fixed else plan
        plan = create("cufftPlan1d", 16, 0x29, 1)
    finally:
        if plan:
            api.cufftDestroy(plan)


def describe(fixed):
    first = create("cusparseCreateMatDescr")
    try:
        api.cudnnDestroyTensorDescriptor(create("cudnnCreateTensorDescriptor"))
    except RuntimeError:
        if fixed:
            api.cusparseDestroyMatDescr(first)
        raise
    api.cusparseDestroyMatDescr(first)


def compile_nothing(fixed):
    status, program = nvrtc.nvrtcCreateProgram(b"", b"empty.cu", 0, [], [])
    require(status)
    (status,) = nvrtc.nvrtcCompileProgram(program, 0, [])
    require(not fixed and status)
    nvrtc.nvrtcDestroyProgram(program)
    require(status)


def reduce(fixed):
    """Only the group's end is checked, which is enough."""
    with Buffer(np.ones(1, "f4")) as x, Buffer(np.zeros(1, "f4")) as total:
        communicator, state = create("ncclCommInitAll", 1, 0), np.zeros(1, "i4")
        api.ncclGroupStart()
        api.ncclAllReduce(x, total, 1, 7, 0, communicator, 0)
        status = api.ncclGroupEnd() or api.ncclCommGetAsyncError(communicator, state)
        require(not fixed and state[0])
        api.ncclCommAbort(communicator) if status or state[0] else api.ncclCommDestroy(communicator)
        require(status or state[0])
        return total.download().tolist()


def determinant():
    """It is 0 for a singular matrix, and that is no error."""
    with ExitStack() as scope:
        scope.callback(api.cusolverDnDestroy, solver := create("cusolverDnCreate"))
        a, info = (scope.enter_context(Buffer(each)) for each in (np.diag([2.0, 3]), np.zeros(1, "i4")))
        require(api.cusolverDnDgetrf_bufferSize(solver, 2, 2, a, 2, length := np.zeros(1, "i4")))
        require(api.cusolverDnDgetrf(solver, 2, 2, a, 2, scope.enter_context(Buffer(np.zeros(length[0]))), 0, info))
        return 0.0 if info.download() else float(a.download().diagonal().prod())
