"""What one worker creates for its imports and wider fixtures. It outlasts each trial, and goes with the worker."""

import os
from pathlib import Path

from .originals import Original, Store, put_back


class SetUpFiles:
    def __init__(self, folder: Path) -> None:
        """`folder` is that of the worker's workspace."""
        self._store, self._born = Store(str(folder / "set-up")), folder / "born"
        self._shared = folder / "has-shared-path"
        self._as_left: dict[str, Original] = {}
        os.makedirs(self._store.folder, exist_ok=True)
        self._born.open("a").close()

    @property
    def has_shared_path(self) -> bool:
        """Whether it has claimed one that is no temporary file's, which a test or another worker may use too."""
        return self._shared.exists()

    def claim(self, original: Original, *, is_private: bool) -> bool:
        """In the worker, before a change: return whether the path is its own, as a new one is."""
        if not original.mode:
            self._store.record(original)
        if not is_private:
            self._shared.touch()
        return self._store.has_record(original.path)

    def note_as_left(self) -> None:
        """After a trial."""
        self._as_left = {each.path: Original.of(each.path) for each in self._store.records()}

    def disown_changed(self) -> None:
        """Before the next. A file is no longer the worker's if something else has changed it meanwhile."""
        for path, as_left in self._as_left.items():
            if Original.of(path) != as_left:
                self._store.drop_record(path)
        self._as_left = {}

    def remove(self) -> list[str]:
        """After the worker has ended. Return why any was left."""
        self.disown_changed()
        created = [(each, self._store) for each in self._store.records()]
        return put_back(created, self._born.stat().st_mtime_ns, lambda path: False)
