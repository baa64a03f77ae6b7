"""Array kernels in CUDA C++ behind wrappers that take and return NumPy arrays, built on faultcuda.raii.

Every wrapper checks its input before it allocates, and all but `solve` run as a captured graph with `encoder=`.
"""

from ._arithmetic import add, divide, modulo, multiply, subtract
from ._dtypes import DTYPES
from ._indexing import gather, permute, scatter
from ._reductions import max, min, sum, trace
from ._solvers import solve

__all__ = [
    "DTYPES",
    "add",
    "divide",
    "gather",
    "max",
    "min",
    "modulo",
    "multiply",
    "permute",
    "scatter",
    "solve",
    "subtract",
    "sum",
    "trace",
]
