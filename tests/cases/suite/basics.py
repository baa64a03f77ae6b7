"""Correct pieces that the cases share. Their work is a round trip, which needs no compiler."""

from gpulib import check, download, rt, scratch, upload


def allocate(size):
    return check(rt.cudaMalloc(size))


def through(pointer, array):
    upload(pointer, array)
    return download(pointer, array)


def echo(array):
    with scratch(array.nbytes) as pointer:
        return through(pointer, array)


class Buffer:
    pointer = 0

    def __init__(self, size):
        self.pointer = allocate(size)

    def __del__(self):
        if self.pointer:
            rt.cudaFree(self.pointer)
