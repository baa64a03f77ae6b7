"""The C++ test frameworks whose programs are swept test by test. Each is one module."""

import mmap
from contextlib import suppress
from functools import cache

from faultcuda._intercept.native.suite_programs import binaries_of

from .catch2 import Catch2, Catch2Version2
from .doctest import Doctest
from .framework import Answer, Conclusion, Failure, Framework, Listed
from .googletest import GoogleTest

__all__ = ["Answer", "Conclusion", "Failure", "Framework", "Listed", "recognise"]

# A suite of the others may hold GoogleTest too, for its mocks.
FRAMEWORKS: list[Framework] = [Catch2Version2(), Catch2(), Doctest(), GoogleTest()]


@cache
def recognise(program: str, library_path: str) -> Framework | None:
    """Return the framework that a program holds or links. The program is not run."""
    for each in FRAMEWORKS:
        if _holds(program, each.marker):
            return each
    used = (each for each in FRAMEWORKS if _holds(program, b"_ZN%d%s" % (len(each.namespace), each.namespace.encode())))
    return next(
        (each for each in used if any(_holds(path, each.marker) for path in binaries_of(program, library_path))), None
    )


def _holds(path: str, text: bytes) -> bool:
    with (
        suppress(OSError, ValueError),
        open(path, "rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as image,
    ):
        return image[:4] == b"\x7fELF" and image.find(text) >= 0
    return False
