"""A detached thread that runs tasks once the device has reached them."""

import ctypes
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable
from queue import SimpleQueue
from typing import NamedTuple

from cuda.bindings import runtime

from ._modules import current_device
from ._status import check, succeeded
from ._streams import Event, Stream

Task = Callable[[], object]

# The host function is libc's sem_post. One in Python could start the collector, and so a finalizer's cudaFree, on
# CUDA's callback thread, where CUDA calls may deadlock.
_libc = ctypes.CDLL(None)
_SEM_POST = ctypes.cast(_libc.sem_post, ctypes.c_void_p).value
_Semaphore = ctypes.c_long * 8  # Room for any libc's sem_t.


class _Batch(NamedTuple):
    tasks: deque[Task]
    done: threading.Event


class Worker:
    """Waits on a stream of its own, so that its host functions never hold up the stream that it follows."""

    def __init__(self) -> None:
        self._stream, self._reached = Stream(non_blocking=True), Event()
        self._semaphore = _Semaphore()
        _libc.sem_init(self._semaphore, 0, 0)
        self._batches: SimpleQueue[_Batch | None] = SimpleQueue()
        self._errors: list[BaseException] = []
        self._last_done: threading.Event | None = None
        # The thread gets the parts and not the whole, which can therefore be collected.
        parts = (current_device(), self._batches, self._semaphore, self._errors)
        self._thread = threading.Thread(target=_serve, args=parts, name="faultcuda.raii worker", daemon=True)
        self._thread.start()
        self._retire = weakref.finalize(self, _retire, self._stream, self._batches)

    def follow(self, stream: Stream, tasks: Iterable[Task]) -> None:
        """Run `tasks` when the work now in `stream` is complete."""
        self._reached.record(stream)
        self._stream.wait(self._reached)
        semaphore = ctypes.addressof(self._semaphore)
        check(runtime.cudaLaunchHostFunc(self._stream.handle, _SEM_POST, semaphore), "launch a host function")
        self._last_done = threading.Event()
        self._batches.put(_Batch(deque(tasks), self._last_done))

    def synchronize(self) -> None:
        """Wait for every task, then raise the first error among them."""
        self._stream.synchronize()
        if self._last_done:
            self._last_done.wait()
        if self._errors:
            del self._errors[1:]
            raise self._errors.pop()

    def close(self) -> None:
        if self._retire():  # After a device error host functions never run, and there is nothing to wait for.
            self._thread.join()
        self._errors.clear()
        self._stream.close()
        self._reached.close()


def _retire(stream: Stream, batches: SimpleQueue[_Batch | None]) -> bool:
    """Also runs at exit: cuda-python takes the GIL around a host function, so none may be left for the shutdown."""
    batches.put(None)
    return succeeded(runtime.cudaStreamSynchronize(stream.handle))


def _serve(device: int, batches: SimpleQueue[_Batch | None], semaphore: object, errors: list[BaseException]) -> None:
    while batch := batches.get():
        while _libc.sem_wait(semaphore):  # A signal interrupted it.
            pass
        batch.tasks.appendleft(lambda: check(runtime.cudaSetDevice(device), "start the worker's device"))
        while batch.tasks:
            try:
                batch.tasks.popleft()()
            except BaseException as error:
                errors.append(error)
        batch.done.set()
