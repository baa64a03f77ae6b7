"""The option `accept=KIND` or `accept=KIND:PLACE`."""

import glob
import linecache
import os
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from faultcuda._errors import UsageError
from faultcuda._faults import Place, read_place
from faultcuda._options.values import read_kind
from faultcuda._records import Finding, Stack, source_of, user_frames


class Acceptance(NamedTuple):
    kind: str
    place: Place | None

    @classmethod
    def read(cls, value: object) -> "Acceptance":
        kind, colon, place = str(value).partition(":")
        if not read_kind(kind).replace("-", "").isalnum():
            raise UsageError("expected one kind of finding, alone or with a place: leak, or crash:check.h")
        return cls(read_kind(kind), read_place(place) if colon else None)

    def covers(self, finding: Finding) -> bool:
        stack = finding.stack or (finding.call.stack if finding.call else ())
        place, frames = self.place, (*finding.cause, *stack)
        return finding.kind == self.kind and (not place or place.matches(frames) or _is_in_macro(place, stack))

    @property
    def reason(self) -> str:
        """What a report says of a finding that it covers."""
        return f"accepted: accept={self.kind}" + (f":{self.place}" if self.place else "")


def _is_in_macro(place: Place, stack: Stack) -> bool:
    """A macro leaves no frame. So look for its name, or for those that a header defines, in the line that used it."""
    line = next(iter(user_frames(stack)), None)
    if line is None or line.path.endswith(".py") or place.line:
        return False
    macros = {place.name} if place.name else _macros_of(place.file)
    return not macros.isdisjoint(re.findall(r"\b([A-Za-z_]\w*)\s*\(", source_of(line)))


@cache
def _macros_of(file: str) -> set[str]:
    paths = [Path(file)] if os.path.isfile(file) or os.path.isabs(file) else Path().rglob(glob.escape(file))
    lines = (line for path in paths for line in linecache.getlines(str(path.absolute())))
    return {name for line in lines for name in re.findall(r"^\s*#\s*define\s+(\w+)\(", line)}
