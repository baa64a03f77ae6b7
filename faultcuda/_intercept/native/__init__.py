"""The native shim: a stand-in `libcuda.so.1` (in csrc/), and the Python that arms it and reads its trace.

Importing this loads neither CUDA nor NumPy.
"""

from .commands import environment, read, read_children, read_rounds, tests_ended, thread_stacks
from .interpreter import python_frames_problem
from .library import problem
from .session import Native, SharedTally, attach
from .stacks import RawFrame, describe_stack, is_nvidia_library, is_vendor_path
from .symbols import demangle

__all__ = [
    "Native",
    "RawFrame",
    "SharedTally",
    "attach",
    "demangle",
    "describe_stack",
    "environment",
    "is_nvidia_library",
    "is_vendor_path",
    "problem",
    "python_frames_problem",
    "read",
    "read_children",
    "read_rounds",
    "tests_ended",
    "thread_stacks",
]
