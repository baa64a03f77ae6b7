"""`streams=late` on a GPU: a host function that sleeps goes into a stream ahead of its work.

Python's calls pass through the native shim, which holds streams for all code. Without it, this does a plainer job.
"""

import ctypes
import time
from contextlib import AbstractContextManager

from faultcuda._catalog import DRIVER, Effect
from faultcuda._faults import Condition

from .arguments import Args, stream_handle
from .hooks import Hook
from .log import Log
from .shim import Shim
from .sites import CallPath

_PAUSE_MICROSECONDS = 40_000
_MOST_HOLDS, _MOST_HOLDS_FOR_A_SITE = 36, 4
_STREAM_PARAMETERS = ("stream", "hStream")


def holding_streams(shim: Shim, condition: Condition, log: Log) -> AbstractContextManager[None]:
    return shim.native.holding_streams() if shim.native else shim.calling_first(_Holder(shim).before)


class _Holder:
    def __init__(self, shim: Shim) -> None:
        self._shim = shim
        self._held: list[CallPath] = []
        self._until = 0.0

    def before(self, hook: Hook, site: CallPath, args: Args) -> None:
        if Effect.queues_work not in hook.function.effects or self._shim.captures or time.monotonic() < self._until:
            return
        if len(self._held) >= _MOST_HOLDS or self._held.count(site) >= _MOST_HOLDS_FOR_A_SITE:
            return
        stream = _stream_of(hook, args)
        if stream is not None and not self._shim.device.is_capturing(stream):
            self._until = time.monotonic() + _PAUSE_MICROSECONDS / 1e6  # First, so that it cannot outlast the hold.
            self._held.append(site)
            _queue_pause(stream)


def _queue_pause(stream: int) -> None:
    """Not through cuda.bindings, which keeps the GIL while any host function runs.

    The program would then be held along with its stream, or hang if it had the GIL as it waited for the stream.
    """
    launch, sleep = ctypes.CDLL(DRIVER.file_names[0]).cuLaunchHostFunc, ctypes.CDLL(None).usleep
    launch(ctypes.c_void_p(stream), sleep, ctypes.c_void_p(_PAUSE_MICROSECONDS))


def _stream_of(hook: Hook, args: Args) -> int | None:
    if hook.read_stream:
        return hook.read_stream(args)
    given = zip(hook.signature.parameters, args, strict=False)
    return next((stream_handle(value) for name, value in given if name in _STREAM_PARAMETERS), None)
