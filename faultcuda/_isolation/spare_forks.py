"""Forking the next trial on another core, while the present one runs.

Most of a small trial's time goes to the fork, and to copying each page that it then writes to. Python writes to every
object that it uses, and the runs of one test use much the same. So a spare copies the first run's pages while it waits.
"""

import ctypes
import mmap
import os
import pickle
import re
import select
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from struct import Struct
from types import FrameType
from typing import BinaryIO, Generic, TypeVar

from faultcuda._records.python_frames import is_harness, is_vendor_package

from .keeper import Launcher
from .processes import libc

T = TypeVar("T")

_RANGE = Struct("QQ")
_MOST_RANGES = 4096
_LARGEST_RANGE = 256 << 10  # More in a row is a test's data, which a second copy would only crowd out.
_LARGEST_MAPPING = 256 << 20
_RANGES_BETWEEN_POLLS = 16
_MADV_POPULATE_WRITE = 23  # Linux before 5.14 refuses it, and copies each page when it is written to.
# A data file's is left out, since the present trial may have changed the file.
_PRIVATE_MAPPING = re.compile(rb"^(\w+)-(\w+) rw-p \w+ \S+ (?:0 |.*(?:\.so|/python)[.\d]*$)", re.MULTILINE)
# The last byte of an entry of /proc/self/pagemap, for a page that is present, anonymous and this process's alone.
_OWN_PAGES = re.compile(b"\x81+")


class SpareForks(Generic[T]):
    """Starts the children of one keeper, from inside it."""

    def __init__(self, launch: Launcher, work: Callable[[T], None]) -> None:
        self._launch, self._work = launch, work
        self._ranges = mmap.mmap(-1, _MOST_RANGES * _RANGE.size)  # Both are shared with the forks.
        self._has_handlers = mmap.mmap(-1, 1)
        self._is_first = True
        self._orders = -1

    def start(self, order: T, *, expects_another: bool) -> int:
        """Return the id of a fork that does the work for this order."""
        launch, is_first, self._is_first = self._launch, self._is_first, False
        launch.when_idle = self._fork_spare if expects_another and not (is_first or self._has_handlers[0]) else None
        if pid := launch.spare:
            with suppress(BrokenPipeError), self._take_spare() as pipe:
                pipe.write(pickle.dumps(order))
                pipe.flush()
                return pid
        return self._fork_first(order) if is_first else launch.fork(lambda: self._work(order))

    def discard_spare(self) -> None:
        """Call it when the keeper has learnt something that the spare lacks."""
        if self._launch.spare:
            self._take_spare().close()

    def _fork_first(self, order: T) -> int:
        """See whether a fork runs handlers of the project's. A spare would run them in the middle of another trial."""
        if sys.getprofile():
            self._has_handlers[0] = True
            return self._launch.fork(lambda: self._work(order))
        sys.setprofile(self._note_handler)
        try:
            return self._launch.fork(lambda: self._work_and_list_pages(order))
        finally:
            sys.setprofile(None)

    def _note_handler(self, frame: FrameType, *_: object) -> None:
        if not (is_harness(path := frame.f_code.co_filename) or is_vendor_package(path)):
            self._has_handlers[0] = True

    def _work_and_list_pages(self, order: T) -> None:
        sys.setprofile(None)
        self._work(order)
        with suppress(Exception):  # The test may have left anything in place of `open`.
            self._ranges.write(b"".join(islice(_written_ranges(), _MOST_RANGES)))

    def _take_spare(self) -> BinaryIO:
        self._launch.spare = 0
        return open(self._orders, "wb")

    def _fork_spare(self) -> None:
        theirs, self._orders = os.pipe()
        self._launch.spare = self._launch.fork(lambda: self._work(self._await_order(theirs)))
        os.close(theirs)

    def _await_order(self, orders: int) -> T:
        os.close(self._orders)
        arrival = select.poll()
        arrival.register(orders)
        for index, (address, size) in enumerate(_RANGE.iter_unpack(self._ranges)):
            if not size or (not index % _RANGES_BETWEEN_POLLS and arrival.poll(0)):
                break
            libc.madvise(ctypes.c_void_p(address), size, _MADV_POPULATE_WRITE)
        with open(orders, "rb") as pipe:
            order: T = pickle.load(pipe)
        return order


def _written_ranges() -> Iterator[bytes]:
    """In a fork: yield the address and the size of each run of pages that it has had to copy."""
    page = mmap.PAGESIZE
    with open("/proc/self/pagemap", "rb", buffering=0) as table:
        for bounds in _PRIVATE_MAPPING.findall(Path("/proc/self/maps").read_bytes()):
            start, end = (int(each, 16) for each in bounds)
            if end - start <= _LARGEST_MAPPING:
                entries = os.pread(table.fileno(), (end - start) // page * 8, start // page * 8)
                runs = ((start + run.start() * page, len(run[0]) * page) for run in _OWN_PAGES.finditer(entries[7::8]))
                yield from (_RANGE.pack(address, size) for address, size in runs if size <= _LARGEST_RANGE)
