"""`changed=GIT_REF`: which functions differ from what they were."""

import ast
import filecmp
import os
import re
import subprocess
from collections import defaultdict
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

from faultcuda._errors import UsageError
from faultcuda._records import NATIVE_SUFFIXES, Frame, extent_of_function, syntax_tree

# `at=` leaves the last two out, since `Counter.inc` is more likely a method than a file.
_NATIVE_SOURCE = re.compile(rf"\.({NATIVE_SUFFIXES}|inc|rs)$", re.IGNORECASE)
_HUNK = re.compile(rb"^@@ \S+ \+(\d+)(?:,(\d+))? @@", re.MULTILINE)
_DIFF = ("diff", "--no-color", "--no-ext-diff", "--no-textconv", "--no-renames", "--ignore-cr-at-eol")
_EVERY_LINE = range(1 << 62)


class Changes:
    """The working tree, with its untracked files, against the commit where it parted from the reference."""

    def __init__(self, reference: str, folder: Path) -> None:
        self._reference, self._top = reference, folder
        self._top = Path(os.fsdecode(self._git("rev-parse", "--show-toplevel", cure="Run it in a Git checkout.")[:-1]))
        cure = "Name a commit or a branch that this checkout has. In GitHub Actions, check out with fetch-depth: 0."
        self._base = self._git(
            "rev-parse", "--verify", "--end-of-options", f"{reference}^{{commit}}", cure=cure
        ).strip()
        with suppress(UsageError):  # A shallow clone lacks it, and the reference itself then differs in more.
            self._base = self._git("merge-base", self._base, "HEAD").strip()
        self._wholly_new = self._files("ls-files", "-z", "--others", "--exclude-standard")
        changed = self._files(
            *_DIFF, "-z", "--name-only", "--diff-filter=d", "--ignore-submodules=untracked", self._base, "--"
        )
        submodules = [path for path in self._wholly_new | changed if os.path.exists(path / ".git")]
        self._wholly_new |= {path for folder in submodules for path in folder.rglob("*")}
        self._by_name = defaultdict(list)
        for path in self._wholly_new | changed:
            self._by_name[path.name].append(path)
        self.hold, self._lines_in = cache(self._hold), cache(self._read_lines)

    def _hold(self, frame: Frame) -> bool:
        """Return whether a frame's function has changed. In doubt it has."""
        if not frame.line:
            return not frame.vendor and self._has_native_source
        spans = [span for path in self._files_like(frame.path) for span in self._lines_in(path)]
        if frame.function == "<module>":
            functions = _python_functions(frame.path) if spans else []
            return not all(any(span.start in each and span.stop <= each.stop for each in functions) for span in spans)
        extent = _extent(frame) if spans else range(0)
        return any(span.start < extent.stop and extent.start < span.stop for span in spans)

    @cached_property
    def _has_native_source(self) -> bool:
        return any(map(_NATIVE_SOURCE.search, self._by_name))

    def _files_like(self, path: str) -> list[Path]:
        """The project may have been installed as a copy, or built in another folder."""
        named = self._by_name.get(os.path.basename(path), [])
        return [each for each in named if not os.path.isfile(path) or (each.is_file() and filecmp.cmp(path, each))]

    def _read_lines(self, path: Path) -> list[range]:
        """Lines that were removed count as a change to those on either side."""
        if path in self._wholly_new:
            return [_EVERY_LINE]
        hunks = _HUNK.findall(
            self._git(*_DIFF, "--text", "--unified=0", "--inter-hunk-context=0", self._base, "--", path)
        )
        return [range(int(first), int(first) + (int(count or 1) or 2)) for first, count in hunks]

    def _files(self, *arguments: str | bytes) -> set[Path]:
        return {self._top / os.fsdecode(name) for name in self._git(*arguments).split(b"\0") if name}

    def _git(self, *arguments: str | bytes | Path, cure: str = "") -> bytes:
        try:
            done = subprocess.run(["git", "--literal-pathspecs", *arguments], cwd=self._top, capture_output=True)
        except OSError as error:
            raise UsageError(f"changed={self._reference!r} needs git: {error.strerror}. Install it.") from None
        if done.returncode:
            cause = done.stderr.decode(errors="replace").partition("\n")[0].removeprefix("fatal: ")
            raise UsageError(f"changed={self._reference!r}: git says {cause!r}. {cure}".strip())
        return done.stdout


def _extent(frame: Frame) -> range:
    if not frame.path.endswith(".py"):
        return extent_of_function(frame) or _EVERY_LINE
    return max((each for each in _python_functions(frame.path) if frame.line in each), key=len, default=_EVERY_LINE)


@cache
def _python_functions(path: str) -> list[range]:
    """Each includes its decorators."""
    functions = (
        each for each in ast.walk(syntax_tree(path)) if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef)
    )
    return [
        range(min([each.lineno, *(node.lineno for node in each.decorator_list)]), (each.end_lineno or 0) + 1)
        for each in functions
    ]
