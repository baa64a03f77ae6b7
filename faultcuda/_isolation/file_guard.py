"""Undoing what a trial does to files.

Python announces each change to a file before it makes it, as an audit event. So the trial keeps the original of exactly
what it changes, and its parent puts that back. Native code announces nothing: its changes are undone only in the files
and folders that the parent has named beforehand.
"""

import fcntl
import os
import re
import sys
import tempfile
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .file_lock import FileLock
from .originals import Original, Store, put_back
from .processes import writers
from .set_up_files import SetUpFiles

MOST_BYTES_AHEAD = 256 << 20
"""How much content is copied before a trial, in case native code changes it."""
OWN_CACHE = os.path.realpath(f"{os.environ.get('XDG_CACHE_HOME') or os.path.expanduser('~/.cache')}/faultcuda")
"""It holds the kernels that frameworks compile for the simulator."""

_WRITES = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_SQLITE_SUFFIXES = ("", "-journal", "-wal", "-shm")
# Devices, coverage.py's data, and the caches of compilers, which each trial would otherwise fill again.
_UNGUARDED = re.compile(
    r"^/(proc|sys|dev(?!/shm/))/|/\.coverage[^/]*$"
    r"|/(__pycache__|\.(\w+_)?cache|\.cupy|\.triton|\.nv|\.hypothesis|torchinductor_[^/]*)(/|$)"
)
# For each audit event, the positions of the paths that it changes, each with that of its `dir_fd`.
_ENTRY_EVENTS = {
    "os.link": [(1, 3)],
    "os.mkdir": [(0, 2)],
    "os.remove": [(0, 1)],
    "os.rename": [(0, 2), (1, 3)],
    "os.rmdir": [(0, 1)],
    "os.symlink": [(1, 2)],
    "shutil.rmtree": [(0, 1)],
}
_CONTENT_EVENTS = {"open": None, "os.chmod": 2, "os.truncate": None, "os.utime": 3, "sqlite3.connect": None}
_TEMPORARY_EVENTS = ("tempfile.mkdtemp", "tempfile.mkstemp")
_EVENTS = frozenset([*_ENTRY_EVENTS, *_CONTENT_EVENTS, *_TEMPORARY_EVENTS])


def is_guarded(path: str) -> bool:
    return not (_UNGUARDED.search(path) or f"{path}/".startswith(f"{OWN_CACHE}/"))


class FileGuard:
    def __init__(self, folder: Path, lock: FileLock | None = None) -> None:
        """`folder` is faultcuda's own. Nothing in it is guarded."""
        self._folder = os.path.realpath(folder)
        self._announced, self._ahead = Store(f"{self._folder}/announced"), Store(f"{self._folder}/ahead")
        self.set_up_files: SetUpFiles | None = None
        """In a worker, while it sets up: they take whatever is created."""
        self._held_up = Path(self._folder, "held-up")
        self._began = Path(self._folder, "began")
        self._lock = lock
        self._expected: dict[str, Original] = {}
        self._folders: list[str] = []
        self._thread = threading.local()
        self._private: tuple[str, ...] = (lock.private_folder,) if lock else ()
        self._holds_lock = False
        self._shared: dict[str, bool] = {}
        self.notes: list[str] = []
        """One for each file that had to be left as a trial made it."""
        self.has_undone = False
        for store in self._announced, self._ahead:
            os.makedirs(store.folder, exist_ok=True)

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """Trials that run side by side share the records, and if their parent is killed each keeper undoes them."""
        with open(f"{self._folder}/records.lock", "a") as among_processes:
            fcntl.flock(among_processes, fcntl.LOCK_EX)
            try:
                yield
            finally:
                fcntl.flock(among_processes, fcntl.LOCK_UN)  # A fork may have a copy of the descriptor.

    @contextmanager
    def _unheard(self) -> Iterator[None]:
        """The guard's own changes raise audit events too."""
        self._thread.is_keeping = True
        try:
            yield
        finally:
            del self._thread.is_keeping

    # The parent's side.

    @contextmanager
    def undoing(
        self, files: Iterable[str] = (), folders: Iterable[Path] = (), own: Callable[[], Collection[int]] = tuple
    ) -> Iterator[None]:
        """Put it around a trial. The files and folders are guarded against native code too.

        A file that another process writes to is left alone, unless `own` names that process.
        """
        self._begin(files, folders)
        try:
            yield
        finally:
            self.undo(own)

    def _begin(self, files: Iterable[str], folders: Iterable[Path]) -> None:
        self._shared.clear()
        self._folders = [os.path.realpath(folder) for folder in folders]
        present = {path: Original.of(path) for path in (*files, *_trees(self._folders))}
        if present != self._expected:
            for original in self._expected.values():
                if present.get(original.path) != original:
                    self._ahead.discard(original)
            room = MOST_BYTES_AHEAD
            for original in sorted(present.values(), key=lambda each: each.size):
                self._ahead.link(original)
                if (room := room - original.size) >= 0:
                    self._ahead.copy(original)
            self._expected = present
        self._began.touch()  # The file system's clock is coarser than the process's.

    def was_held_up(self) -> bool:
        """Return whether the trial waits for other tests to end, or has done so since the last call."""
        try:
            if self._held_up.read_text():
                self._held_up.unlink()
        except FileNotFoundError:
            return False
        return True

    def undo(self, own: Callable[[], Collection[int]] = tuple) -> None:
        def is_in_use(path: str) -> bool:
            if path not in self._shared:
                ours = {os.getpid(), *own()}  # First, since a killed trial may still hold the file, and then vanish.
                self._shared[path] = bool(set(writers(path)) - ours)
            return self._shared[path]

        with self._unheard(), self._alone():
            kept = {path: (Original(path), self._ahead) for path in _trees(self._folders) if path not in self._expected}
            kept |= {path: (original, self._ahead) for path, original in self._expected.items()}
            for original in (announced := self._announced.records()):
                if self._expected.get(original.path, original) == original:
                    kept[original.path] = original, self._announced
            if kept:
                self.notes += put_back(kept.values(), self._began.stat().st_mtime_ns, is_in_use)
            if announced:
                self.has_undone = True
                self._announced.clear()
        if self._lock:
            self._lock.share()

    # The trial's side.

    def watch(self, on_failure: Callable[[BaseException], None]) -> None:
        """From now on keep the originals. If one cannot be kept, its change is refused."""

        def hear(event: str, arguments: tuple[Any, ...], events: frozenset[str] = _EVENTS) -> None:
            if event in events and (event != "open" or arguments[2] & _WRITES) and not vars(self._thread):
                with self._unheard():
                    try:
                        self._before(event, arguments)
                    except OSError as error:
                        on_failure(error)
                        raise

        tempfile.gettempdir()  # The first call tries a file there.
        sys.addaudithook(hear)

    def next_trial(self, open_files: Iterable[str]) -> None:
        """In a process that outlives its trials. A write to a file that is already open is not announced."""
        self._holds_lock = False
        for path in open_files:
            self._before("open", (path,))

    def _before(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _TEMPORARY_EVENTS:
            self._private = (*self._private, os.path.realpath(os.fsdecode(arguments[0])))
        elif event in _ENTRY_EVENTS:
            paths = [
                _resolve(arguments[path], arguments[folder], follow=False) for path, folder in _ENTRY_EVENTS[event]
            ]
            if event == "os.rename" and self._guards(paths[0]):
                moved = [path.removeprefix(paths[0]) for path in _trees(paths[:1])]
                paths += [path + rest for path in paths for rest in moved]
            if event != "os.mkdir" or not os.path.isdir(paths[0]):  # `exist_ok` asks first, and changes nothing.
                self._keep(paths, content=False)
        else:
            position = _CONTENT_EVENTS[event]
            path = _resolve(arguments[0], arguments[position] if position else None, follow=True)
            if event == "sqlite3.connect" and arguments[0] not in ("", ":memory:"):
                self._keep([path + suffix for suffix in _SQLITE_SUFFIXES], content=True)
            elif event == "os.chmod" or os.path.isfile(path) or not os.path.exists(path):
                self._keep([path], content=event != "os.chmod")

    def _guards(self, path: str) -> bool:
        return bool(path) and is_guarded(path) and not path.startswith(f"{self._folder}/")

    def _keep(self, paths: list[str], *, content: bool) -> None:
        if not (paths := list(filter(self._guards, paths))) or not os.path.isdir(self._folder):
            return
        is_private = {path: path.startswith(self._private) for path in paths}
        if self._lock and not self._holds_lock and not all(is_private.values()):
            self._held_up.write_text("")
            self._lock.take()
            self._held_up.write_text("over")
            self._holds_lock = True
        with self._alone():
            for path in paths:
                original, is_first_change = Original.of(path), not self._announced.has_record(path)
                if (
                    is_first_change
                    and self.set_up_files
                    and self.set_up_files.claim(original, is_private=is_private[path])
                ):
                    continue
                if is_first_change:
                    self._announced.link(original)
                if content and (is_first_change or self._announced.has(original)):
                    self._announced.copy(original)
                if is_first_change:
                    self._announced.record(original)


def _resolve(path: Any, folder_descriptor: int | None, *, follow: bool) -> str:
    """Return the absolute path, or "" if the trial's call names none or is about to fail."""
    try:
        text = f"/proc/self/fd/{path}" if isinstance(path, int) else os.fsdecode(path)
        if folder_descriptor is not None and folder_descriptor >= 0:
            text = os.path.join(f"/proc/self/fd/{folder_descriptor}", text)
        folder, name = os.path.split(text.rstrip("/"))
        if follow or name in ("", ".", ".."):
            return os.path.realpath(text)
        return os.path.join(os.path.realpath(folder), name)
    except (OSError, TypeError, ValueError):
        return ""


def _trees(tops: Iterable[str]) -> Iterator[str]:
    for top in tops:
        yield top
        for parent, folders, files in () if os.path.islink(top) else os.walk(top):
            yield from (os.path.join(parent, name) for name in (*folders, *files))
