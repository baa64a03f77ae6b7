"""One adapter for each framework. It is loaded only when the user's code imports its package.

imports.py    runs the adapters, the built-in ones and a plugin's alike
drivers.py    leads ctypes to the stand-in for the driver
support.py    what several adapters need
"""

from .imports import adapt_on_import, import_ahead

__all__ = ["ADAPTERS", "adapt_on_import", "import_ahead"]

_MODULES = {
    "cupy": "cupy",
    "jax": "gpu_only",
    "mlx.core": "mlx",
    "pycuda.compiler": "pycuda",
    "rmm": "rmm",
    "tinygrad": "tinygrad",
    "torch": "pytorch",
    "triton": "triton",
    "warp": "gpu_only",
}
ADAPTERS = {package: f"{__name__}.{module}" for package, module in _MODULES.items()}
