"""The native shim: a stand-in `libcuda.so.1` (in csrc/), and the Python that arms it and reads its trace.

Importing this loads neither CUDA nor NumPy.
"""

from .commands import environment, read
from .library import problem
from .session import Native, Tally, attach

__all__ = ["Native", "Tally", "attach", "environment", "problem", "read"]
