"""What a path held before a trial changed it, and putting that back. No symbolic link is ever followed."""

import hashlib
import os
import shutil
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePath

from faultcuda._records import from_json, to_json

LARGEST_COPY = 1 << 30


@dataclass(frozen=True)
class Original:
    path: str
    """Absolute, with no link among its folders."""
    mode: int = 0
    """0 if nothing was there."""
    inode: str = ""
    size: int = 0
    modified: int = 0
    target: str = ""
    """That of a symbolic link."""

    @classmethod
    def of(cls, path: str) -> "Original":
        try:
            state = os.lstat(path)
        except (OSError, ValueError):  # The trial's own call is about to fail in the same way.
            return cls(path)
        inode = f"{state.st_dev}-{state.st_ino}"
        if stat.S_ISDIR(state.st_mode):
            return cls(path, state.st_mode, inode)
        target = os.readlink(path) if stat.S_ISLNK(state.st_mode) else ""
        return cls(path, state.st_mode, inode, state.st_size, state.st_mtime_ns, target)

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)

    def is_same_entry(self, other: "Original") -> bool:
        """Return whether `other` is still this file, whatever it now holds. Any folder can stand for a folder."""
        mine, theirs = ((stat.S_IFMT(each.mode), each.inode, each.target) for each in (self, other))
        return mine == theirs or (self.is_folder and other.is_folder)


class Store:
    """A folder that keeps files by their inode: a hard link against removal, and a copy against writes.

    A record says what was at a path.
    """

    def __init__(self, folder: str) -> None:
        self.folder = folder

    def record(self, original: Original) -> None:
        Path(partial := f"{self.folder}/record.partial").write_text(to_json(original))
        os.rename(partial, self._record(original.path))

    def has_record(self, path: str) -> bool:
        return os.path.exists(self._record(path))

    def records(self) -> list[Original]:
        names = (name for name in os.listdir(self.folder) if name.endswith(".json"))
        return [from_json(Original, Path(self.folder, name).read_bytes()) for name in names]

    def drop_record(self, path: str) -> None:
        os.unlink(self._record(path))

    def link(self, original: Original) -> None:
        if original.mode and not (original.is_folder or original.target or self.has(original)):
            try:
                os.link(original.path, self._link(original), follow_symlinks=False)
            except OSError:  # It is on another file system.
                self.copy(original)

    def copy(self, original: Original) -> None:
        is_wanted = original.is_file and original.size <= LARGEST_COPY and os.access(original.path, os.R_OK)
        if is_wanted and not os.path.exists(copy := self._copy(original)):
            shutil.copyfile(original.path, f"{copy}.partial")
            os.rename(f"{copy}.partial", copy)

    def has(self, original: Original) -> bool:
        return os.path.lexists(self._link(original)) or os.path.exists(self._copy(original))

    def discard(self, original: Original) -> None:
        for path in self._link(original), self._copy(original):
            with suppress(FileNotFoundError):
                os.unlink(path)

    def clear(self) -> None:
        shutil.rmtree(self.folder)
        os.mkdir(self.folder)

    def recreate(self, original: Original) -> None:
        if original.is_folder:
            os.mkdir(original.path)
        elif original.target:
            os.symlink(original.target, original.path)
        elif os.path.lexists(self._link(original)):
            os.link(self._link(original), original.path, follow_symlinks=False)
        else:
            shutil.copyfile(self._copy(original), original.path)
            os.utime(original.path, ns=(original.modified, original.modified))

    def rewrite(self, original: Original) -> bool:
        """Put its content back in place, since a fixture may have it open. Return whether there was a copy."""
        if not os.path.exists(self._copy(original)):
            return False
        if not os.access(original.path, os.W_OK):
            os.chmod(original.path, 0o600)
        with open(self._copy(original), "rb") as copy, open(original.path, "r+b") as file:
            shutil.copyfileobj(copy, file)
            file.truncate()
        os.utime(original.path, ns=(original.modified, original.modified))
        return True

    def _record(self, path: str) -> str:
        return f"{self.folder}/{hashlib.sha256(os.fsencode(path)).hexdigest()}.json"

    def _link(self, original: Original) -> str:
        return f"{self.folder}/{original.inode}.link"

    def _copy(self, original: Original) -> str:
        return f"{self.folder}/{original.inode}.copy"


def put_back(kept: Iterable[tuple[Original, Store]], since: int, is_in_use: Callable[[str], bool]) -> list[str]:
    """Undo what has happened to these paths after the time `since`. Return why any was left as it is."""
    ordered = sorted(kept, key=lambda each: each[0].path.split("/"))
    problems: dict[str, str] = {}
    new = {original.path for original, _ in ordered if not original.mode}

    def attempt(step: Callable[[Original, Store], str | None], original: Original, store: Store) -> None:
        try:
            problem = step(original, store)
        except OSError as error:
            problem = error.strerror
        if problem:
            problems.setdefault(original.path, problem)

    def unlock(original: Original, _: Store) -> None:
        if (now := _present(original.path)).is_folder and now != original and now.mode & stat.S_IRWXU != stat.S_IRWXU:
            os.chmod(now.path, now.mode | stat.S_IRWXU)

    def remove_intruder(original: Original, store: Store) -> str | None:
        now = _present(original.path)
        if not now.mode or original.is_same_entry(now):
            return None
        if original.is_file and not store.has(original):
            return "it is too large to copy"
        if now.is_folder:
            _remove_new_folder(now.path, since)
        else:
            os.unlink(now.path)
        return None

    def restore(original: Original, store: Store) -> str | None:
        if not original.mode or original.path in problems:
            return None
        if not new.isdisjoint(map(str, PurePath(original.path).parents)):
            return None  # Native code or another program made it, in a folder that the trial had made.
        if not _is_reached_directly(original.path):
            return "a link has taken the place of its folder"
        if not Original.of(original.path).mode:
            store.recreate(original)
        now = Original.of(original.path)
        if original.is_file and (now.size, now.modified) != (original.size, original.modified):
            if is_in_use(original.path):
                return "another process writes to it too"
            if not store.rewrite(original):
                return "it is too large to copy"
        if not original.target and Original.of(original.path).mode != original.mode:
            os.chmod(original.path, stat.S_IMODE(original.mode))
        return None

    changed = [
        each for each in ordered if Original.of(each[0].path) != each[0] or not _is_reached_directly(each[0].path)
    ]
    for step, order in (unlock, changed), (remove_intruder, changed[::-1]), (restore, changed):
        for original, store in order:
            attempt(step, original, store)
    return [f"a trial changed {path}, which was not put back: {problem}" for path, problem in problems.items()]


def _is_reached_directly(path: str) -> bool:
    return os.path.realpath(folder := os.path.dirname(path)) == folder


def _present(path: str) -> Original:
    return Original.of(path) if _is_reached_directly(path) else Original(path)


def _remove_new_folder(folder: str, since: int) -> None:
    """An older file in it was moved there unseen, and may be the only copy. Then the folder stays."""
    for parent, folders, files in os.walk(folder, topdown=False):
        for entry in (Original.of(os.path.join(parent, name)) for name in (*files, *folders)):
            if entry.is_folder:
                with suppress(OSError):
                    os.rmdir(entry.path)
            elif entry.modified >= since:
                os.unlink(entry.path)
    os.rmdir(folder)
