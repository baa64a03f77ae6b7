"""Pools, caches and state that is made on first use."""

from contextlib import ExitStack
from functools import cache, cached_property, lru_cache

import numpy as np
from basics import Buffer, allocate, through
from gpulib import D2H, H2D, GpuError, check, rt


class Pool:
    def __init__(self):
        self.idle = []

    def take(self):
        if self.idle:
            return self.idle.pop()
        try:
            return allocate(256)
        except GpuError:
            rt.cudaGetLastError()
            return allocate(256)

    def echo(self, array):
        pointer = self.take()
        try:
            return through(pointer, array)
        finally:
            self.idle.append(pointer)

    def close(self):
        while self.idle:
            rt.cudaFree(self.idle.pop())


class TakesBlocksBackTwice(Pool):
    def echo(self, array):
        try:
            return super().echo(array)
        except GpuError:
            self.idle.extend(self.idle[-1:])
            raise


class LosesBlocks(Pool):
    def echo(self, array):
        pointer = self.take()
        out = through(pointer, array)
        self.idle.append(pointer)
        return out


GLOBAL_POOL = Pool()


@lru_cache(maxsize=2)
def workspace(size):
    return Buffer(size)


def through_an_lru_cache(array):
    for extra in range(4):
        array = through(workspace(array.nbytes + extra).pointer, array)
    return array


class Growing:
    """Keeps its old buffer until it has the new one."""

    def __init__(self):
        self.size, self.buffer = 4, Buffer(4)

    def echo(self, array):
        if array.nbytes > self.size:
            self.buffer, self.size = Buffer(array.nbytes), array.nbytes
        return through(self.buffer.pointer, array)


class Lazy:
    @cached_property
    def buffer(self):
        return Buffer(256)

    def echo(self, array):
        return through(self.buffer.pointer, array)


class ReadyTooSoon:
    ready, pointer = False, 0

    def echo(self, array):
        if not self.ready:
            self.ready = True
            self.pointer = allocate(256)
        return through(self.pointer, array)


LAZY, READY_TOO_SOON = Lazy(), ReadyTooSoon()


def stream_ordered(array):
    out = np.zeros_like(array)
    with ExitStack() as stack:
        stream = check(rt.cudaStreamCreate())
        stack.callback(rt.cudaStreamDestroy, stream)
        pointer = check(rt.cudaMallocAsync(array.nbytes, stream))
        stack.callback(rt.cudaFreeAsync, pointer, stream)
        check(rt.cudaMemcpyAsync(pointer, array.ctypes.data, array.nbytes, H2D, stream))
        check(rt.cudaMemcpyAsync(out.ctypes.data, pointer, out.nbytes, D2H, stream))
        check(rt.cudaStreamSynchronize(stream))
    return out


def with_a_spare(array, spare):
    """The second way out works in a block that only the error path asks for."""
    try:
        check(rt.cudaMemset(0, 0, 0))
    except GpuError:
        rt.cudaGetLastError()
        return through(spare(array.nbytes), array)
    return array


cached_spare = cache(allocate)
SPARE = []


def renewed_spare(size):
    SPARE[:] = [Buffer(size)]
    return SPARE[0].pointer


class Registry:
    status = None

    def start(self):
        if self.status is None:
            self.status = rt.cudaGetDeviceCount()
        return check(self.status)


REGISTRY = Registry()
