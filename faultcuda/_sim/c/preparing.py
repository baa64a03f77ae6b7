"""Doing the work of a function's first call ahead of time, so that each fork need not."""

from contextlib import suppress
from functools import cache

from faultcuda._catalog import redirected_library_of, unversioned
from faultcuda._errors import Unmodelled
from faultcuda._sim.c.functions import c_function


@cache
def prepare(symbol: str) -> None:
    with suppress(Unmodelled):
        if library := redirected_library_of(unversioned(symbol)):
            from faultcuda._sim import libraries

            libraries.prepare(library, symbol)
        else:
            c_function(symbol)
