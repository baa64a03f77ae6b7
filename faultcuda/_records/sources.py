"""The source text around a frame's line. Blocks are told by their indentation, which serves Python and C++ alike."""

import ast
import linecache
import re
import warnings
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate

from .calls import Frame
from .names import plain_name

NATIVE_SUFFIXES = "cuh?|cc?|cpp|cxx|h|hh|hpp|hxx|inl|pyx|pxd"
"""A pattern for those of source files."""


@lru_cache(maxsize=8)
def syntax_tree(path: str) -> ast.Module:
    """Return an empty one for a file that is not Python, has changed, or is another Python's."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse("".join(linecache.getlines(path)))
    except (SyntaxError, ValueError, RecursionError):
        return ast.Module([], [])


def source_of(frame: Frame) -> str:
    """Return the text of the frame's line, or "" if it cannot be read."""
    return linecache.getline(frame.path, frame.line).strip() if frame.line else ""


def enclosing_lines(frame: Frame) -> Iterator[Frame]:
    """Yield the line, then the first line of each block around it, out to the head of its function."""
    lines, indent = linecache.getlines(frame.path), None
    name = _own_name(frame.function.partition("::{lambda")[0])
    head = re.compile(rf"(?<![\w.]){name}\s*[(\[]") if name else None
    for number in range(frame.line, 0, -1) if frame.line <= len(lines) else ():
        text, depth = lines[number - 1].lstrip(), _indent(lines[number - 1])
        # A line that begins by closing a bracket continues an earlier one, and `{` alone follows its block's head.
        if number == frame.line or (re.match(r"[^#/)\]{]", text) and indent is not None and depth < indent):
            indent = depth
            yield frame._replace(line=number)
            if number != frame.line and head and head.search(text):
                return


def count_identical_lines(frame: Frame) -> int:
    """Return how many lines of its function have the same text, down to and including this one."""
    words = source_of(frame).split()
    if not words:
        return 1
    *_, head = enclosing_lines(frame)
    first = 1 if frame.function == "<module>" else head.line
    return sum(line.split() == words for line in linecache.getlines(frame.path)[first - 1 : frame.line])


def lines_of_function(frame: Frame) -> list[str]:
    """Return the lines of the C++ function around the frame's line, or none if they cannot be told."""
    extent = extent_of_function(frame)
    return linecache.getlines(frame.path)[extent.start - 1 : extent.stop - 1] if extent else []


def extent_of_function(frame: Frame) -> range:
    """Return the numbers of those lines."""
    lines, heads = linecache.getlines(frame.path), list(enclosing_lines(frame))
    # A function on one line has no head above it, and the search for one goes on to its class or its namespace.
    name = _own_name(frame.function)
    head = next((each for each in heads if name and re.search(rf"(?<!\w){name}\s*\(", source_of(each))), None)
    if head is None:
        return range(0)
    # A brace may be in a string, a comment or an `#ifdef`, so the count and the indentation both have to show the end.
    body, indent = lines[head.line - 1 :], _indent(lines[head.line - 1])
    depths = accumulate(line.count("{") - line.count("}") for line in body)
    for number, (line, depth) in enumerate(zip(body, depths, strict=True), head.line):
        closes = "}" in line if number == head.line else line.lstrip().startswith("}") and _indent(line) <= indent
        if closes and depth <= 0 and number >= frame.line:
            return range(head.line, number + 1)
    return range(0)


def _own_name(function: str) -> str:
    """Return the word that its head has, or "" for a function with no name."""
    return "".join(re.findall(r"~?\w+", plain_name(function.rpartition("<locals>.")[2]))[-1:])


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
