"""Finalizers, generators and context managers."""

import weakref
from contextlib import suppress

from basics import Buffer, allocate, through
from gpulib import GpuError, check, download, rt, upload


class Finalized:
    def __init__(self, array, free=rt.cudaFree):
        self.like, self.pointer = array, allocate(array.nbytes)
        weakref.finalize(self, free, self.pointer)
        upload(self.pointer, array)

    def read(self):
        return download(self.pointer, self.like)


def checked_free(pointer):
    check(rt.cudaFree(pointer))


class FinalizedTooLate(Finalized):
    def __init__(self, array):
        self.like, self.pointer = array, allocate(array.nbytes)
        upload(self.pointer, array)
        weakref.finalize(self, rt.cudaFree, self.pointer)


class AssumesItWasBuilt(Finalized):
    def __init__(self, array):
        self.like, self.pointer = array, allocate(array.nbytes)
        upload(self.pointer, array)

    def __del__(self):
        rt.cudaFree(self.pointer)


def in_a_cycle(array):
    buffer = Buffer(array.nbytes)
    buffer.on_change = lambda: buffer
    return through(buffer.pointer, array)


def frees_what_its_owner_will(array):
    buffer = Buffer(array.nbytes)
    try:
        return through(buffer.pointer, array)
    except GpuError:
        rt.cudaFree(buffer.pointer)
        raise


def chunks(array, free=rt.cudaFree):
    pointer = allocate(array.nbytes // 4)
    try:
        for chunk in array.reshape(4, -1):
            yield through(pointer, chunk)
    finally:
        free(pointer)


def chunks_freed_at_the_tail(array):
    pointer = allocate(array.nbytes // 4)
    for chunk in array.reshape(4, -1):
        yield through(pointer, chunk)
    rt.cudaFree(pointer)


class Session:
    """Its exit is checked, which is no destructor: the caller gets the error."""

    def __enter__(self):
        self.pointer = allocate(256)
        return self

    def __exit__(self, kind, error, traceback):
        checked_free(self.pointer)

    def echo(self, array):
        return through(self.pointer, array)


class HalfEnteredSession(Session):
    def __enter__(self):
        super().__enter__()
        self.stream = check(rt.cudaStreamCreate())
        return self

    def __exit__(self, *exception):
        rt.cudaStreamDestroy(self.stream)
        rt.cudaFree(self.pointer)


class ForgivingSession(Session):
    def __exit__(self, *exception):
        return rt.cudaFree(self.pointer)  # A tuple, which is true and so suppresses the exception.


def echo_in(session, array):
    out = 0 * array
    with session:
        out = session.echo(array)
    return out


def registers_if_it_can(array):
    """Pinning only makes the copies faster."""
    buffer, registered = Buffer(array.nbytes), False
    with suppress(GpuError):
        check(rt.cudaHostRegister(array.ctypes.data, array.nbytes, 0))
        registered = True
    try:
        return through(buffer.pointer, array)
    finally:
        if registered:
            rt.cudaHostUnregister(array.ctypes.data)
