"""C++ names, which can run to thousands of characters."""

import re
from functools import cache

_LONGEST = 100
_ARGUMENTS = re.compile(r"(?<!operator)(?<!operator<)<[^<>]*>")
_PARAMETERS = re.compile(r"(?<!operator)\([^()]*\)")
_ANONYMOUS = "(anonymous namespace)::"


def _without(brackets: re.Pattern[str], name: str, mark: str = "") -> str:
    """Put the mark in place of each outermost pair of brackets, and all that it holds."""
    while (shorter := brackets.sub("\0", name)) != name:
        name = shorter
    return name.replace("\0", mark)


@cache
def plain_name(function: str) -> str:
    """Return `ops::gather` for `void ops::gather<float>(float*) const`. A lambda keeps the function around it."""
    bare = _without(_PARAMETERS, _without(_ARGUMENTS, function.replace(_ANONYMOUS, "")))
    return re.sub(r" (const|&+|\[.*?\])", "", bare).strip().rpartition(" ")[2]


@cache
def short_name(function: str) -> str:
    """Return a name that fits a line: without its template arguments if need be, and then without its parameters."""
    if len(function) > _LONGEST:
        function = _without(_ARGUMENTS, function.replace(_ANONYMOUS, ""), "<...>")
    if len(function) > _LONGEST:
        function = _without(_PARAMETERS, function, "(...)")
    return function if len(function) <= _LONGEST else f"...{function[3 - _LONGEST :]}"
