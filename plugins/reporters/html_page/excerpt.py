"""A few lines of source around the one to blame."""

import linecache

from faultcuda.plugin import Frame

from .markup import Markup, tag

_CONTEXT = 3
_LONGEST_LINE = 200


def excerpt(frame: Frame) -> Markup:
    numbers = range(frame.line - _CONTEXT, frame.line + _CONTEXT + 1) if frame.line else ()
    lines = [
        tag("mark" if number == frame.line else "span", f"{number:>5}  {text.rstrip()[:_LONGEST_LINE]}")
        for number in numbers
        if (text := linecache.getline(frame.path, number))
    ]
    return tag("pre", *lines, class_="source") if lines else Markup()
