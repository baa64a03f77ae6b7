"""Telling the driver calls that NVIDIA's runtime makes for itself from those that stand for a program's call.

`cudaGetDevice` is one call of `cuCtxGetDevice`. The runtime also makes that call, and a hundred like it, as it starts.
"""

import re

from faultcuda._catalog import FUNCTIONS, Effect, describe, driver_calls
from faultcuda._records import Frame, Stack

from .stacks import RUNTIME_FUNCTION

_NAMELESS = re.compile(r"0x[0-9a-f]+$")
_ENTRY_DEPTH = 2
"""A public function of the runtime reaches its own driver call through one helper. Its other queries lie deeper."""


def is_runtime_query(function: str, stack: Stack, if_stripped: bool) -> bool:
    """Return whether the runtime made a driver call for its own purposes.

    `if_stripped` is the answer where the caller has no symbols, and so may be a statically linked runtime.
    """
    if Effect.asked_by_runtime not in describe(function).effects or not stack:
        return False
    if not _is_in_runtime(stack[0]):
        return if_stripped and bool(_NAMELESS.match(stack[0].function))
    entries = (frame.function for frame in stack[:_ENTRY_DEPTH] if frame.function in FUNCTIONS)
    return not any(function in driver_calls(entry) for entry in entries)


def _is_in_runtime(frame: Frame) -> bool:
    return frame.module.startswith("libcudart") or bool(RUNTIME_FUNCTION.match(frame.function))
