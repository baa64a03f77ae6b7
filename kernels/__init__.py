"""Array kernels in CUDA C++ behind wrappers that take and return NumPy arrays, built on faultcuda.raii.

Every wrapper checks its input before it allocates, and with `encoder=` runs as a captured graph.
"""

from ._arithmetic import add, divide, modulo, multiply, subtract
from ._dtypes import DTYPES
from ._indexing import gather, permute, scatter
from ._reductions import max, min, sum, trace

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
    "subtract",
    "sum",
    "trace",
]
