"""Putting temporary folders back as they were, since a fork shares its parent's files."""

import os
import shutil
import stat
from collections.abc import Iterable
from pathlib import Path

MOST_BYTES = 64 << 20
"""How much content is kept. Past that, what a trial adds is still removed, but what it changes stays changed."""


class Snapshot:
    def __init__(self, folders: Iterable[Path]) -> None:
        self._folders = list(folders)
        self._states = self._look()
        self._contents: dict[Path, bytes] = {}
        room = MOST_BYTES
        for path in sorted(filter(_is_plain_file, self._states), key=lambda path: self._states[path].st_size):
            room -= self._states[path].st_size
            if room >= 0 and os.access(path, os.R_OK):
                self._contents[path] = path.read_bytes()

    def restore(self) -> None:
        now = self._look()
        for path in sorted(now.keys() - self._states.keys(), reverse=True):
            if stat.S_ISDIR(now[path].st_mode):
                shutil.rmtree(path, ignore_errors=True)
            else:
                path.unlink(missing_ok=True)
        for path, state in self._states.items():
            if path in self._contents and (path not in now or now[path].st_mtime_ns != state.st_mtime_ns):
                path.write_bytes(self._contents[path])  # In place, since a fixture may have it open.
                path.chmod(state.st_mode)
                os.utime(path, ns=(state.st_atime_ns, state.st_mtime_ns))
            elif path not in now and stat.S_ISDIR(state.st_mode):
                path.mkdir()

    def _look(self) -> dict[Path, os.stat_result]:
        """Each folder comes before what it holds."""
        paths = (path for folder in self._folders if folder.exists() for path in (folder, *sorted(folder.rglob("*"))))
        return {path: path.lstat() for path in paths}


def _is_plain_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()
