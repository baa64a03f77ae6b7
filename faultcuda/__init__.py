"""Fault injection for CUDA code. PYTEST_DONT_REWRITE"""

from typing import TYPE_CHECKING

from ._errors import FaultcudaError

if TYPE_CHECKING:
    from ._marks import inject, sweep

__all__ = ["FaultcudaError", "inject", "sweep"]

pytest_plugins = ["faultcuda._entry"]


def __getattr__(name: str) -> object:
    # pytest imports this package at every start, whether or not faultcuda is used.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from . import _marks

    return getattr(_marks, name)
