"""PyCUDA. It has nvcc make cubins, which hold their PTX only if they have line information."""

import os
from collections.abc import Callable, Iterator
from typing import Any

from .support import cache_folder

TESTED = ("2026.1",)


def adapt(pycuda: Any, device: str, say: Callable[[str], None]) -> Iterator[None]:
    if device == "sim":
        os.environ["PYCUDA_CACHE_DIR"] = cache_folder("pycuda")
        os.environ["PYCUDA_DEFAULT_NVCC_FLAGS"] = f"{os.environ.get('PYCUDA_DEFAULT_NVCC_FLAGS', '')} -lineinfo"
    yield
