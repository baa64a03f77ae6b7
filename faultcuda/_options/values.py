"""Readers for the values that specs and options share. Each takes what a user typed, or the value itself."""

import re
from collections.abc import Callable
from typing import TypeVar

from faultcuda._errors import UsageError

T = TypeVar("T")

_UNITS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}
OFF = ("false", "no", "off", "0")
_FLAGS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(OFF, False)
_LARGEST = 2**63 - 1


def read_text(value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise UsageError("expected some text")
    return value.strip()


def read_kind(value: object) -> str:
    """Read a kind of finding. Plugins add kinds, so any is allowed."""
    return str(value).strip().lower().replace("_", "-")


def read_count(value: object) -> int:
    text = str(value).strip()
    if not re.fullmatch(r"\+?[0-9][0-9_]{0,17}", text) or not int(text.replace("_", "")):
        raise UsageError("expected a whole number, counting from 1")
    return int(text.replace("_", ""))


def read_size(value: object) -> int:
    """KiB and a bare K are powers of 1,024. KB is a power of 1,000."""
    match = re.fullmatch(r"(\d{1,20}(?:\.\d+)?)\s*(?:([kmgt])(i?))?(b?)", str(value).strip().lower().replace("_", ""))
    if not match:
        raise UsageError("expected a size, such as 4096, 64KiB or 1.5GB")
    number, unit, binary, byte = match.groups("")
    base = 1000 if byte and not binary else 1024
    return min(int((float(number) if "." in number else int(number)) * base ** _UNITS[unit]), _LARGEST)


def read_flag(value: object) -> bool:
    return _FLAGS[one_of(*_FLAGS)(value)]


def one_of(*names: str) -> Callable[[object], str]:
    def read(value: object) -> str:
        name = str(value).strip().lower()
        if name not in names:
            raise UsageError(f"expected {', '.join(names[:-1])} or {names[-1]}")
        return name

    return read


def read_as(label: str, value: object, reader: Callable[[object], T]) -> T:
    """Read a value, naming it in the message if it is wrong."""
    try:
        return reader(value)
    except UsageError as error:
        raise UsageError(f"{label}={value!r}: {error}.") from None


def format_size(size: int) -> str:
    for unit, shift in ("GiB", 30), ("MiB", 20), ("KiB", 10):
        if size >> shift:
            return f"{size / (1 << shift):.4g} {unit}"
    return f"{size} bytes"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def first_and_count(items: list[str]) -> str:
    return items[0] + (f" and {len(items) - 1:,} more" if items[1:] else "")


read_device = one_of("auto", "gpu", "sim")
