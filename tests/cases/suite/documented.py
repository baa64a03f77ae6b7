"""Cases whose tests are doctests."""

import gpulib as lib
import numpy as np
from basics import Buffer, through

DATA = np.arange(1, 3, dtype=np.int32)


def clean__owner_in_a_variable(buffer):
    """
    >>> buffer = Buffer(8)
    >>> clean__owner_in_a_variable(buffer)
    [1, 2]
    """
    return through(buffer.pointer, DATA).tolist()


def swallowed__wrong_output():
    """
    >>> swallowed__wrong_output()
    [2, 4]
    """
    return lib.gives_up_quietly(DATA).tolist()


def wrong_error__unbound_pointer():
    """
    >>> wrong_error__unbound_pointer()
    [2, 4]
    """
    return lib.cleans_up_too_early(DATA).tolist()


__all__ = ["Buffer"]
