"""The functions of csrc/loops.c, which do in one pass what takes NumPy many.

They are only shortcuts. Each returns False for what it cannot do, and for everything if faultcuda was installed without
a C compiler. The caller then uses NumPy, which gives the same bits and names any fault.
"""

from collections.abc import Callable
from ctypes import PyDLL, c_bool, c_uint64, py_object
from typing import Any

from faultcuda._intercept.native.library import LOOPS


def _function(name: str, *parameters: Any) -> Callable[..., bool]:
    if not LOOPS.exists():
        return lambda *arguments: False
    function = PyDLL(str(LOOPS))[name]
    function.argtypes, function.restype = parameters, c_bool
    return function


transfer = _function("transfer", c_bool, *[py_object] * 4, *[c_uint64] * 4)
"""transfer(writes, value, memory, rows, addresses, shift, last, alignment, element_offset)

Copy each thread's element between `value` and the bytes at `memory[row, address + shift + element_offset]`. It copies
nothing unless every `address + shift` is a multiple of `alignment`, from 0 to `last`. The rows must ascend.
"""

multiply_add = _function("multiply_add", *[py_object] * 4)
"""multiply_add(result, a, b, c)

Set `result` to a * b + c, rounded once and to nearest. It returns False if there is a NaN, whose bits a GPU chooses
in its own way.
"""
