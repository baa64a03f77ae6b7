"""Which calls `only` and `changed` leave in a sweep."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from faultcuda._errors import UsageError
from faultcuda._records import Call

from .changes import Changes


class Scope(NamedTuple):
    only: list[Path]
    changes: Changes | None

    def holds(self, call: Call) -> bool:
        paths = (_resolved(frame.path) for frame in call.stack)
        is_inside = not self.only or any(path.is_relative_to(place) for path in paths for place in self.only)
        return is_inside and (not self.changes or any(map(self.changes.hold, call.stack)))


def resolve_only(texts: Iterable[str], folder: Path) -> list[Path]:
    """Return the absolute paths. One that does not exist would make the sweep try nothing."""
    paths = {text: folder / Path(text).expanduser() for text in texts}
    for text, path in paths.items():
        if not path.exists():
            raise UsageError(f"only={text!r}: there is no such file or folder in {folder}.")
    return [path.resolve() for path in paths.values()]


@cache
def _resolved(path: str) -> Path:
    return Path(path).resolve() if Path(path).is_absolute() else Path(path)
