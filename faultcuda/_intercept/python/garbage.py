"""Letting go of what only the test harness still holds, so that what survives is the program's doing."""

import gc
import logging
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from types import CodeType, FrameType
from warnings import WarningMessage

from faultcuda._isolation import is_runnable, longest_delay, waits_for_a_core
from faultcuda._records.python_frames import is_harness

_PATIENCE = 1.0
_POLL = 0.005
_QUIET_POLLS = 10
_HOLDERS = (FrameType, logging.LogRecord, WarningMessage)


def forget_last_exception() -> None:
    for name in "last_exc", "last_value", "last_traceback":
        vars(sys).pop(name, None)


def collect_old_garbage() -> None:
    """Call it before a run. Freed during one, such garbage would make up for what the run leaves in a pool."""
    forget_last_exception()
    gc.unfreeze()
    gc.collect()


def drop_harness_references(is_test_code: Callable[[CodeType], bool]) -> None:
    """A traceback and the frames that hold it form a cycle, and a captured log record or warning can hold one too."""
    forget_last_exception()
    # The collector tracks a frame only once it has finished.
    for held in [each for each in gc.get_objects() if type(each) in _HOLDERS]:
        if isinstance(held, logging.LogRecord):
            with suppress(Exception):
                _reduce_record_to_text(held)
        elif isinstance(held, WarningMessage):
            held.source = None
            if isinstance(held.message, Warning):
                _reduce_to_text(held.message)
        elif is_harness(held.f_code.co_filename) or is_test_code(held.f_code):
            with suppress(RuntimeError):
                held.clear()


def _reduce_record_to_text(record: logging.LogRecord) -> None:
    record.msg, record.args, record.exc_info = record.getMessage(), None, None
    extras = {
        name: repr(value) for name, value in vars(record).items() if not isinstance(value, str | float | int | None)
    }
    vars(record).update(extras)


def _reduce_to_text(warning: Warning) -> None:
    warning.args = tuple(str(each) if isinstance(each, BaseException) else each for each in warning.args)
    warning.__cause__ = warning.__context__ = warning.__traceback__ = None


def let_threads_settle(done: Callable[[], bool] = bool) -> None:
    """Wait while other threads are getting anywhere: a worker may still be cleaning up, or just waking.

    Time that they spend waiting for a core does not count.
    """
    if threading.active_count() == 1:
        return
    began, waits_before = time.monotonic(), waits_for_a_core(os.getpid())
    quiet, seen, delay = 0, None, 0.0
    while threading.active_count() > 1 and quiet < _QUIET_POLLS and not done():
        if time.monotonic() - began - delay >= _PATIENCE:
            delay = longest_delay(os.getpid(), waits_before)
            if time.monotonic() - began - delay >= _PATIENCE:
                return
        time.sleep(_POLL)
        others = [each for each in threading.enumerate() if each is not threading.current_thread()]
        now = {thread: (frame.f_code, frame.f_lasti) for thread, frame in sys._current_frames().items()}
        del now[threading.get_ident()]
        is_quiet = now == seen and not any(is_runnable(each.native_id or 0) for each in others)
        quiet, seen = quiet + 1 if is_quiet else 0, now
