"""Taking away the files and folders that a C++ test's trial has created. A fault often skips a test's own clean-up."""

import os
from contextlib import suppress
from pathlib import Path

from .file_guard import is_guarded

LIBRARY = Path(__file__).parents[1] / "_intercept" / "native" / "new_files.so"
_LIST = "new-files"


def variables(folder: Path, preloaded: str) -> dict[str, str]:
    """Return those with which a process lists what it creates, in that folder."""
    if not LIBRARY.exists():
        return {}
    if not (link := folder / LIBRARY.name).is_symlink():  # Its own path may have a space.
        link.symlink_to(LIBRARY)
    return {"FAULTCUDA_NEW_FILES": str(folder / _LIST), "LD_PRELOAD": f"{link}:{preloaded}".rstrip(":")}


def _first_marks(folder: Path) -> dict[Path, str]:
    path, first_marks = folder / _LIST, dict[Path, str]()
    for entry in os.fsdecode(path.read_bytes()).split("\0")[:-1] if path.exists() else ():
        parent, name = os.path.split(entry[1:].rstrip("/"))
        first_marks.setdefault(Path(os.path.realpath(parent), name), entry[0])
    return first_marks


def has_changed_any(folder: Path) -> bool:
    """Return whether the trial has created, removed or renamed anything."""
    return any(is_guarded(str(path)) for path in _first_marks(folder))


def created(folder: Path) -> list[Path]:
    """Return what was not there before the trial, in the order of creation. Some of it may be gone again."""
    first_marks = _first_marks(folder)
    old = {path for path, mark in first_marks.items() if mark == "-"}
    return [path for path in first_marks if old.isdisjoint([path, *path.parents]) and is_guarded(str(path))]


def remove_created(folder: Path) -> None:
    """A folder that holds anything else stays."""
    for path in reversed(created(folder)):
        with suppress(OSError):
            path.rmdir() if path.is_dir() else path.unlink()
    (folder / _LIST).unlink(missing_ok=True)
