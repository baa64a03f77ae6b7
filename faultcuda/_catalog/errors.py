"""CUDA's errors, under every spelling that users know them by."""

import re
from dataclasses import dataclass
from functools import cache

from .._errors import UsageError, nearest
from . import bindings

SHORT_NAMES = {
    "invalid_value": 1,
    "oom": 2,
    "not_initialized": 3,
    "unloading": 4,
    "invalid_configuration": 9,
    "no_device": 100,
    "invalid_device": 101,
    "invalid_image": 200,
    "invalid_context": 201,
    "no_kernel_image": 209,
    "ecc_uncorrectable": 214,
    "invalid_ptx": 218,
    "invalid_handle": 400,
    "not_found": 500,
    "not_ready": 600,
    "illegal_address": 700,
    "launch_out_of_resources": 701,
    "launch_timeout": 702,
    "assert": 710,
    "host_memory_not_registered": 713,
    "misaligned_address": 716,
    "launch_failure": 719,
    "not_supported": 801,
    "capture_unsupported": 900,
    "capture_invalidated": 901,
    "unknown": 999,
}
# CUDA's documentation says of these that the context cannot be used afterwards.
_STICKY = {214, 220, 226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721}
_CAPTURE = range(900, 909)
# The two APIs share their numbers. These are the errors that only one of them has, with the other's nearest word.
_RUNTIME_ONLY = {
    **dict.fromkeys([9, 12, 16, 17, 18, 19, 20, 21, 22, 23, 24, 26, 27, 32, 37, 52], 1),
    **dict.fromkeys([10, 25, 28, 43, 44, 45, 53, 65, 66, 67, 68, 69, 103, 10000], 999),
    **{13: 500, 31: 801, 35: 803, 49: 201, 98: 400, 127: 3},
}
_DRIVER_ONLY = dict.fromkeys([47, 202, 916], 999)


@dataclass(frozen=True)
class Error:
    name: str
    number: int

    @property
    def runtime(self) -> int:
        return self._in_api("cudaError", _DRIVER_ONLY)

    @property
    def driver(self) -> int:
        return self._in_api("CUDA_ERROR", _RUNTIME_ONLY)

    @property
    def sticky(self) -> bool:
        return self.number in _STICKY

    @property
    def breaks_capture(self) -> bool:
        return self.number in _CAPTURE

    @property
    def recoverable(self) -> bool:
        """Whether a program can go on using CUDA after it."""
        return not self.sticky and self != UNLOADING

    def spellings(self) -> list[str]:
        """The names that the runtime and the driver give it."""
        return [name for name, number in bindings.error_numbers().items() if number in (self.runtime, self.driver)]

    def _in_api(self, prefix: str, translations: dict[int, int]) -> int:
        """Which errors an API has also depends on the version of the bindings."""
        number = translations.get(self.number, self.number)
        has_it = self.name in SHORT_NAMES or number in _numbers_of(prefix)
        return number if has_it else SHORT_NAMES["unknown"]


@cache
def _numbers_of(prefix: str) -> set[int]:
    return {number for name, number in bindings.error_numbers().items() if name.startswith(prefix)}


UNLOADING = Error("unloading", 4)


def find_error(spelling: object) -> Error:
    """Look up a short name, the runtime's or the driver's name, an enum member or a number."""
    text = str(int(spelling) if isinstance(spelling, int) and not isinstance(spelling, bool) else spelling).strip()
    return _find(text)


@cache
def status_error(status: int) -> Error:
    """The error that a call returned. A driver may know more of them than the bindings do."""
    return _search(str(status), {**SHORT_NAMES, **bindings.error_numbers()}) or Error(str(status), status)


@cache
def _find(text: str) -> Error:
    # The short names come first because they need no import of CUDA.
    error = _search(text, SHORT_NAMES) or _search(text, {**SHORT_NAMES, **bindings.error_numbers()})
    if error is None:
        if _squeeze(text) in ("0", "success", "cudasuccess"):
            raise UsageError(f"{text!r} means success, so it cannot be injected. Name an error, such as 'oom'.")
        names = bindings.error_numbers() if text.lower().startswith("cuda") else SHORT_NAMES
        raise UsageError(f"{text!r} is not a CUDA error. {nearest(text, names)}")
    return error


def _search(text: str, numbers: dict[str, int]) -> Error | None:
    wanted = _squeeze(text)
    number = next((n for name, n in numbers.items() if wanted in (_squeeze(name), str(n))), None)
    return next((Error(name, n) for name, n in numbers.items() if n == number), None)


def _squeeze(name: str) -> str:
    bare = re.sub(r"(?<=\w)[\s_-]+", "", name.lower())
    return re.sub(r"^(cudaerrort\.|curesult\.)?(cudaerror)?", "", bare)
