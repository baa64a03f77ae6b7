"""What identifies a finding after its lines have moved, and in another checkout."""

import os
import re
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from .calls import Frame
from .sources import count_identical_lines, source_of

_INSTALLED = re.compile(r".*/(?:site|dist)-packages/")
_BINARY_VERSION = re.compile(r"(\.cpython-[\w-]+|\.abi3)?\.so(\.\d+)*$")
# Python 3.12 inlines these, so their frames would differ between versions.
_COMPREHENSION = re.compile(r"(\.<locals>)?\.<(list|set|dict)comp>")


def project_path(frame: Frame, root: Path) -> str | None:
    """The frame's file relative to `root`, unless it lies outside or is installed there."""
    if not os.path.isabs(frame.path):
        return None
    for resolve in os.path.normpath, os.path.realpath:
        path, folder = Path(resolve(frame.path)), resolve(root)
        if path.is_relative_to(folder):
            relative = str(path.relative_to(folder))
            return None if _INSTALLED.match(f"/{relative}") else relative
    return None


class Line(NamedTuple):
    path: str
    function: str
    source: str

    @classmethod
    def of(cls, frame: Frame, root: Path) -> "Line":
        installed = _INSTALLED.match(frame.path)
        path = project_path(frame, root) or (frame.path[installed.end() :] if installed else Path(frame.path).name)
        function = _COMPREHENSION.sub("", frame.function)
        return cls(_BINARY_VERSION.sub(".so", path), function, " ".join(source_of(frame).split()))

    @classmethod
    def numbered(cls, frame: Frame, root: Path) -> "Line":
        """Like `of`, but a line that repeats an earlier one of its function ends in `[2]`, `[3]` and so on."""
        line, number = cls.of(frame, root), count_identical_lines(frame)
        return line._replace(source=f"{line.source} [{number}]") if number > 1 else line


class Signature(NamedTuple):
    kind: str
    cause: tuple[Line, ...]

    def normalized(self) -> "Signature":
        """Return it in Unicode's composed form. Some editors and file systems use the other."""
        return Signature(self.kind, tuple(Line(*(normalize("NFC", text) for text in line)) for line in self.cause))

    def __str__(self) -> str:
        path, function, source = self.cause[0]
        return f"{self.kind} in {':'.join(filter(None, [path, function]))}: {source}".removesuffix(": ")


def without_root(text: str, root: Path | str) -> str:
    """Return a test's id or an option's value as it is in every checkout."""
    return text.replace(f"{root}/", "")
