"""The libraries' errors, under every spelling that users know them by."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from functools import cache

from faultcuda._errors import UsageError, nearest

from . import bindings, signatures, status
from .error_words import ERROR_WORDS
from .libraries import LIBRARIES, REDIRECTED
from .libraries.driver import CUDA_ERRORS
from .libraries.driver import LIBRARY as DRIVER
from .libraries.runtime import LIBRARY as RUNTIME
from .library import Effect, ErrorCodes, Library

# Where two numberings have the same name or number, a spec means the first's.
_NUMBERINGS = list(dict.fromkeys([CUDA_ERRORS, *(library.errors for library in LIBRARIES)]))
SHORT_NAMES = list(CUDA_ERRORS.short_names)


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

    @property
    def is_cudas(self) -> bool:
        """Whether it is the driver's or the runtime's."""
        return self._codes is CUDA_ERRORS

    @property
    def needs(self) -> Effect | None:
        """For one that a call reports beside its success, the effect of the functions that can."""
        return REPORTED_ERRORS.get(self)

    def spellings(self, library: Library | None = None) -> list[str]:
        """Return the names that a library gives it, or else those of the runtime and the driver."""
        if library is None:
            return _spellings(self.runtime, self.driver)
        return [name for name, number in _declared_errors(library).items() if number == self.status_in(library)]

    def description(self, library: Library | None = None) -> str:
        """Return a library's or else the runtime's words for it, such as `out of memory`. A rare error has none."""
        if library is None:
            return ERROR_WORDS.get(self.runtime, "")
        return status_error(self.status_in(library), library).name.replace("_", " ")

    def status_in(self, library: Library) -> int:
        """Return the status with which a function of that library reports it."""
        codes = library.errors
        if self.name in codes.short_names:
            number = codes.short_names[self.name]
            return library.substitute_errors.get(number, number)
        if library.has_prefix_of(self.name):
            return self.number
        if codes is not self._codes:
            return codes.short_names.get(self.equivalent_in(codes), codes.fallback)
        number = library.substitute_errors.get(self.number, self.number)
        # Which errors a library has also depends on the version of the bindings.
        return number if not library.python_module or number in status_members(library) else codes.fallback

    def equivalent_in(self, codes: ErrorCodes) -> str:
        """Return the short name of the error that means the same in another numbering, if there is one."""
        meanings = (meaning for meaning, name in self._codes.equivalents.items() if name == self.name)
        meaning = "illegal_address" if self.sticky else next(meanings, self.name)
        name = codes.equivalents.get(meaning, meaning)
        return name if name in codes.short_names and codes.short_names[name] not in codes.sticky else ""

    @property
    def _codes(self) -> ErrorCodes:
        by_prefix = (each.errors for each in REDIRECTED.values() if each.has_prefix_of(self.name))
        by_short_name = (codes for codes in _NUMBERINGS if self.name in codes.short_names)
        return next(by_short_name, None) or next(by_prefix, _NO_NUMBERING if self.needs else CUDA_ERRORS)


UNLOADING = Error("unloading", status.DEINITIALIZED)
INFO, ASYNC_ERROR = Error("info", 1 << 20), Error("async_error", 1 + (1 << 20))  # No library has such numbers.
REPORTED_ERRORS = {INFO: Effect.reports_info, ASYNC_ERROR: Effect.reports_async_error}
_NO_NUMBERING = ErrorCodes({}, 0)


@cache
def status_members(library: Library) -> dict[int, IntEnum]:
    """Return the members of the enum that the library's Python functions return, by number."""
    (module,) = (each for each in bindings.modules() if each.__name__ == library.python_module)
    return {int(member): member for member in getattr(module, library.status_type)}


def find_error(spelling: object, library: Library | None = None) -> Error:
    """Look up a short name, a library's own name, an enum member or a number. With no `library`, that is CUDA's."""
    text = str(int(spelling) if isinstance(spelling, int) and not isinstance(spelling, bool) else spelling).strip()
    return _find_in(library, text) if library else _find(text)


@cache
def status_error(number: int, library: Library | None = None) -> Error:
    """Return the error that a library, or else CUDA, means by a status, which may be newer than the tables."""
    if reported := next((each for each in REPORTED_ERRORS if each.number == number), None):
        return reported
    if library is None:
        return _search(str(number), _cuda_names()) or Error(str(number), number)
    found = _search(str(number), library.errors.short_names) or _search(str(number), _declared_errors(library))
    return _find(found.name) if found else status_error(library.errors.fallback, library)


def errors_of(library: Library) -> list[Error]:
    return [_find(name) for name in library.errors.short_names]


@cache
def _find(text: str) -> Error:
    # The short names come first because they need no import of CUDA.
    by_short_name = (_search(text, codes.short_names) for codes in _NUMBERINGS[: 1 if text.isdigit() else None])
    reported = (each for each in REPORTED_ERRORS if _normalize(each.name) == _normalize(text))
    error = next(filter(None, by_short_name), None) or next(reported, None) or _by_full_name(text)
    if error is None:
        _refuse_success(text)
        names = bindings.error_numbers() if text.lower().startswith("cuda") else SHORT_NAMES
        raise UsageError(f"{text!r} is not a CUDA error. {nearest(text, names)}")
    return error


def _by_full_name(text: str) -> Error | None:
    for library in (each for each in REDIRECTED.values() if each.has_prefix_of(text)):
        if found := _search(text, _declared_errors(library)):
            short = _search(str(found.number), library.errors.short_names)
            return _find(short.name) if short else found
    return _search(text, _cuda_names())


@cache
def _find_in(library: Library, text: str) -> Error:
    """One of CUDA's errors will do if the library has its equivalent."""
    codes, declared = library.errors, _declared_errors(library)
    without_prefix = {re.sub(rf"(?i)^{library.name}(_STATUS_|_ERROR_|_)?", "", name): n for name, n in declared.items()}
    found = (_search(text, names) for names in (codes.short_names, without_prefix, declared))
    if own := next(filter(None, found), None):
        return status_error(own.number, library)
    _refuse_success(re.sub(rf"(?i)^{library.name}(_STATUS_|_)?", "", text))
    with suppress(UsageError):
        error = _find(text)
        if not text.isdigit() and (error.needs or error.sticky or error == UNLOADING or error.equivalent_in(codes)):
            return error
    raise UsageError(f"{text!r} is not an error of {library.title}. {nearest(text, codes.short_names)}")


def _refuse_success(text: str) -> None:
    if _normalize(text) in ("0", "success", "cudasuccess"):
        raise UsageError(f"{text!r} means success, so it cannot be injected. Name an error, such as 'oom'.")


@cache
def _declared_errors(library: Library) -> dict[str, int]:
    return signatures.error_numbers(library.name)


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
