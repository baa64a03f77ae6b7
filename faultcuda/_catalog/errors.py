"""The libraries' errors, under every spelling that users know them by."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import cache

from faultcuda._errors import UsageError, nearest

from . import bindings, status
from .error_words import ERROR_WORDS
from .libraries import LIBRARIES
from .libraries.driver import CUDA_ERRORS
from .libraries.driver import LIBRARY as DRIVER
from .libraries.runtime import LIBRARY as RUNTIME
from .library import ErrorCodes, Library

# Where two numberings have the same name or number, a spec means the first's.
_NUMBERINGS = list(dict.fromkeys([CUDA_ERRORS, *(library.errors for library in LIBRARIES)]))
SHORT_NAMES = list(dict.fromkeys(name for codes in _NUMBERINGS for name in codes.short_names))


@dataclass(frozen=True)
class Error:
    name: str
    number: int

    @property
    def runtime(self) -> int:
        return self.status_in(RUNTIME)

    @property
    def driver(self) -> int:
        return self.status_in(DRIVER)

    @property
    def sticky(self) -> bool:
        return self.number in self._codes.sticky

    @property
    def breaks_capture(self) -> bool:
        return self.number in self._codes.breaks_capture

    @property
    def recoverable(self) -> bool:
        """Whether a program can go on using CUDA after it."""
        return not self.sticky and self != UNLOADING

    def spellings(self) -> list[str]:
        """Return the names that the runtime and the driver give it."""
        return _spellings(self.runtime, self.driver)

    def description(self) -> str:
        """Return the runtime's words for it, such as `out of memory`. For a rare error there are none."""
        return ERROR_WORDS.get(self.runtime, "")

    def status_in(self, library: Library) -> int:
        """Return the status with which a function of that library reports it."""
        codes = library.errors
        if self.name in codes.short_names:
            number = codes.short_names[self.name]
            return library.substitute_errors.get(number, number)
        number = library.substitute_errors.get(self.number, self.number)
        # Which errors a library has also depends on the version of the bindings.
        return number if codes is self._codes and number in status_members(library) else codes.fallback

    @property
    def _codes(self) -> ErrorCodes:
        return next((codes for codes in _NUMBERINGS if self.name in codes.short_names), CUDA_ERRORS)


UNLOADING = Error("unloading", status.DEINITIALIZED)


@cache
def status_members(library: Library) -> dict[int, IntEnum]:
    """Return the members of the enum that the library's Python functions return, by number."""
    (module,) = (each for each in bindings.modules() if each.__name__ == library.python_module)
    return {int(member): member for member in getattr(module, library.status_type)}


def find_error(spelling: object) -> Error:
    """Look up a short name, the runtime's or the driver's name, an enum member or a number."""
    text = str(int(spelling) if isinstance(spelling, int) and not isinstance(spelling, bool) else spelling).strip()
    return _find(text)


@cache
def status_error(number: int) -> Error:
    """Return the error that the driver or the runtime means by a status, which may be newer than the bindings."""
    return _search(str(number), _cuda_names()) or Error(str(number), number)


@cache
def _find(text: str) -> Error:
    # The short names come first because they need no import of CUDA.
    by_short_name = (_search(text, codes.short_names) for codes in _NUMBERINGS[: 1 if text.isdigit() else None])
    error = next(filter(None, by_short_name), None) or _search(text, _cuda_names())
    if error is None:
        if _normalize(text) in ("0", "success", "cudasuccess"):
            raise UsageError(f"{text!r} means success, so it cannot be injected. Name an error, such as 'oom'.")
        names = bindings.error_numbers() if text.lower().startswith("cuda") else SHORT_NAMES
        raise UsageError(f"{text!r} is not a CUDA error. {nearest(text, names)}")
    return error


def _cuda_names() -> dict[str, int]:
    return {**CUDA_ERRORS.short_names, **bindings.error_numbers()}


def _search(text: str, numbers: Mapping[str, int]) -> Error | None:
    """Return the error that has this name or number, under the first name that it has."""
    wanted = _normalize(text)
    number = next((n for name, n in numbers.items() if wanted in (_normalize(name), str(n))), None)
    return next((Error(name, n) for name, n in numbers.items() if n == number), None)


def _normalize(name: str) -> str:
    """Drop letter case, separators and the prefix, so that `CUDA_ERROR_NO_DEVICE` equals `no device`."""
    bare = re.sub(r"(?<=\w)[\s_-]+", "", name.lower())
    return re.sub(r"^(cudaerrort\.|curesult\.)?(cudaerror)?", "", bare)


@cache
def _spellings(*numbers: int) -> list[str]:
    return [name for name, number in bindings.error_numbers().items() if number in numbers]
