"""Ways to report, translate and recover from an error."""

import logging
import sys
import warnings

import numpy as np
from basics import Buffer, echo, through
from gpulib import GpuError, check, rt

log = logging.getLogger(__name__)


def logs(array, reraise):
    buffer = Buffer(array.nbytes)
    try:
        return through(buffer.pointer, array)
    except GpuError:
        log.exception("the round trip failed")  # The record holds the traceback, and so the buffer.
        if reraise:
            raise
        return 0 * array


def warns_and_falls_back(array):
    try:
        buffer = Buffer(array.nbytes)
        return through(buffer.pointer, array)
    except GpuError as error:
        rt.cudaGetLastError()
        warnings.warn(RuntimeWarning("using the CPU", error), stacklevel=2)
        return array.copy()


def collects_errors(array, report):
    results, errors = {}, []
    for number, chunk in enumerate(array.reshape(2, -1)):
        try:
            buffer = Buffer(chunk.nbytes)
            results[number] = through(buffer.pointer, chunk)
        except GpuError as error:
            errors.append(error)
    if errors and report:
        raise ExceptionGroup("some chunks failed", errors)
    return np.concatenate([results[0], results[1]])


def translates(array):
    try:
        return echo(array)
    except GpuError as error:
        raise MemoryError(f"the device gave up: {error}") from None


def asserts(array):
    status, pointer = rt.cudaMalloc(array.nbytes)
    assert status == rt.cudaError_t.cudaSuccess, status
    try:
        return through(pointer, array)
    finally:
        rt.cudaFree(pointer)


def offsets_a_missing_pointer(array):
    _, pointer = rt.cudaMalloc(2 * array.nbytes)
    try:
        return through(pointer + array.nbytes, array)
    finally:
        rt.cudaFree(pointer or 0)


def misspells_in_its_handler(array):
    try:
        return echo(array)
    except GpuError as error:
        raise RuntimeError(error.message) from error


def leaves(array):
    try:
        return echo(array)
    except GpuError as error:
        sys.exit(f"fatal: {error}")


def halves_until_it_fits(array):
    for pieces in (1, 2, 4):
        try:
            return np.concatenate([echo(piece) for piece in array.reshape(pieces, -1)])
        except GpuError:
            rt.cudaGetLastError()
            if pieces == 4:
                raise


def pins_or_not(array, clear):
    rt.cudaGetLastError()
    status, staging = rt.cudaMallocHost(array.nbytes)
    if int(status) and clear:
        rt.cudaGetLastError()
    try:
        out = echo(array)
        check(rt.cudaPeekAtLastError())
        return out
    finally:
        rt.cudaFreeHost(staging or 0)


def validates_after_allocating(array):
    buffer = Buffer(array.nbytes)
    if array.ndim != 2:
        raise ValueError("not a matrix")
    return through(buffer.pointer, array)


def has_a_device():
    status, count = rt.cudaGetDeviceCount()
    return not int(status) and count > 0
