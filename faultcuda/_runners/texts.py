"""Reading what a run printed."""

import os
from pathlib import Path

_MOST_BYTES = 1 << 20


def read_output(path: Path, start: int = 0, end: int | None = None) -> str:
    """Return the file's text between those offsets. Of a very long one, the start and the end."""
    with path.open("rb") as file:
        end = os.fstat(file.fileno()).st_size if end is None else end
        file.seek(start)
        head = file.read(max(0, min(_MOST_BYTES // 2, end - start)))
        file.seek(max(file.tell(), end - _MOST_BYTES // 2))
        return (head + file.read(max(0, end - file.tell()))).decode(errors="replace")
