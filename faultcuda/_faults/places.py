"""Selecting calls by where they come from and by their kernel."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from pathlib import PurePath

from faultcuda._errors import UsageError
from faultcuda._options.values import read_text
from faultcuda._records import NATIVE_SUFFIXES, Frame, Stack, plain_name

_FILE = re.compile(rf"[^:]+\.(py|{NATIVE_SUFFIXES}|so(\.\d+)*)|[^:]*/[^:]+", re.IGNORECASE)
_NAME = re.compile(r"(?!\d)[\w<>~]+((\.|::)[\w<>~]+)*")


@dataclass(frozen=True)
class Place:
    """A file, library or module, a line or a function in one, or a function anywhere."""

    text: str
    file: str = ""
    line: int = 0
    name: str = ""

    def holds(self, frame: Frame) -> bool:
        if self.file and not _is_in(frame.path, frame.module, self.file):
            return False
        if self.name:
            return _is_named(frame.function, self.name) or (not self.file and _is_qualified(frame, self.name))
        return self.line in (0, frame.line)

    def matches(self, stack: Stack) -> bool:
        return any(map(self.holds, stack))

    def __str__(self) -> str:
        return self.text


def read_place(value: object) -> Place:
    parts = [part.strip() for part in re.split(r"(?<!:):(?!:)", read_text(value))]
    text, file = ":".join(parts), parts[0].replace("\\", "/")
    match parts:
        case [_] if _FILE.fullmatch(file):
            return Place(text, file)
        case [name] if _NAME.fullmatch(name):
            return Place(text, name=name)
        case [_, line] if _FILE.fullmatch(file) or _NAME.fullmatch(file):
            if re.fullmatch(r"0*[1-9][0-9]{0,8}", line):
                return Place(text, file, int(line))
            if _NAME.fullmatch(line):
                return Place(text, file, name=line)
    raise UsageError("expected file.py:42, module:function or function, with lines counted from 1")


@cache
def _is_in(path: str, module: str, file: str) -> bool:
    parts = PurePath(file).parts
    return PurePath(path).parts[-len(parts) :] == parts or f".{file}." in f".{module}."


@lru_cache
def _is_named(function: str, name: str) -> bool:
    return any(form == name or form.endswith((f".{name}", f"::{name}")) for form in _forms(function))


def _is_qualified(frame: Frame, name: str) -> bool:
    """Return whether a name is the frame's module, package or library, or its function with the module in front."""
    return f"{frame.module}.".startswith(f"{name}.") or _is_named(f"{frame.module}.{frame.function}", name)


def kernel_matches(kernel: str, glob: str) -> bool:
    """Return whether a glob selects a kernel. `gather` and `ops::gather<float>` select `void ops::gather<float>()`."""
    forms = _forms(kernel)
    forms += [form[scope.end() :] for form in forms if (scope := re.match(r"([\w{}]+::)+", form))]
    return bool(kernel) and any(fnmatchcase(form, glob) for form in forms)


def _forms(name: str) -> list[str]:
    """Return a C++ name as it is, then without its return type, its parameters and its template arguments in turn."""
    untagged = re.sub(r"\[abi:\w+\]", "", name)
    unreturned = re.sub(r"^[\w:*& ]+ ", "", untagged.replace("(anonymous namespace)", "{anonymous}"))
    uncalled = unreturned.partition("(")[0]
    return [name, unreturned, uncalled, plain_name(uncalled), plain_name(untagged)]
