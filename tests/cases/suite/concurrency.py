"""Locks, threads and asyncio."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from basics import Buffer, allocate, echo, through
from gpulib import GpuError, check, rt

LOCK = threading.Lock()
BUSY = threading.Lock()
PER_THREAD = threading.local()


def under_a_lock(array):
    with LOCK:
        return echo(array)


def keeps_the_lock_on_failure(array):
    if not BUSY.acquire(blocking=False):
        raise RuntimeError("the device is busy")
    out = echo(array)
    BUSY.release()
    return out


def cleans_up_under_its_own_lock(array):
    lock, held = threading.Lock(), []

    def trim():
        with lock:
            held.clear()

    with lock:
        try:
            held.append(Buffer(array.nbytes))
        except GpuError:
            trim()
            raise
    return through(held[0].pointer, array)


def on_an_executor(array):
    with ThreadPoolExecutor(2) as pool:
        return np.concatenate(list(pool.map(echo, array.reshape(4, -1))))


def never_asks_the_future(array):
    out = np.zeros_like(array)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: np.copyto(out, echo(array)))
    return out


def on_a_thread_that_dies(array):
    out = np.zeros_like(array)
    thread = threading.Thread(target=lambda: np.copyto(out, echo(array)))
    thread.start()
    thread.join()
    return out


def with_a_workspace_per_thread(array):
    def work(chunk):
        if not hasattr(PER_THREAD, "workspace"):
            PER_THREAD.workspace = Buffer(chunk.nbytes)
        return through(PER_THREAD.workspace.pointer, chunk)

    with ThreadPoolExecutor(1) as pool:
        return np.concatenate(list(pool.map(work, array.reshape(2, -1))))


async def in_a_task_group(array, work):
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(work(chunk)) for chunk in array.reshape(2, -1)]
    return np.concatenate([task.result() for task in tasks])


async def off_the_loop(chunk):
    return await asyncio.to_thread(echo, chunk)


async def frees_when_cancelled(chunk):
    pointer = allocate(chunk.nbytes)
    try:
        await asyncio.sleep(0)
        await asyncio.sleep(0)
        return through(pointer, chunk)
    finally:
        rt.cudaFree(pointer)


async def forgets_cancellation(chunk):
    pointer = allocate(chunk.nbytes)
    try:
        await asyncio.sleep(0)
        await asyncio.sleep(0)
        out = through(pointer, chunk)
    except Exception:
        rt.cudaFree(pointer)
        raise
    rt.cudaFree(pointer)
    return out


async def awaits_a_callback_that_failed():
    loop = asyncio.get_running_loop()
    done = loop.create_future()
    loop.call_soon(lambda: done.set_result(check(rt.cudaDeviceSynchronize())))
    await done
    return True
