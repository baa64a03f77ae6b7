"""One adapter for each framework. It is loaded only when the user's code imports its package.

imports.py    runs the adapters, the built-in ones and a plugin's alike
drivers.py    leads ctypes to the stand-in for the driver
support.py    what several adapters need
"""

from .imports import adapt_on_import

__all__ = ["ADAPTERS", "adapt_on_import"]

ADAPTERS = {
    "torch": f"{__name__}.pytorch",
    **{package: f"{__name__}.{package}" for package in ("cupy", "pycuda", "tinygrad")},
    **dict.fromkeys(("jax", "rmm", "warp"), f"{__name__}.gpu_only"),
}
