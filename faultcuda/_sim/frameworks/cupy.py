"""CuPy. Its kernels run on the interpreter, from PTX."""

from collections.abc import Callable
from typing import Any

from .caches import cache_folder

TRIED = ("14.2",)


def adapt(cupy: Any, note: Callable[[str], None]) -> bool:
    compiler = getattr(getattr(cupy, "cuda", None), "compiler", None)
    if compiler is None:
        return False
    compiler._use_ptx = True
    cache = cache_folder("cupy")
    if hasattr(compiler, "_set_kernel_cache_backend"):
        compiler._set_kernel_cache_backend(compiler._DiskKernelCacheBackend(cache))
    else:
        compiler.get_cache_dir = lambda: cache
    return True
