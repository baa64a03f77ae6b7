"""tinygrad. It looks through the system's folders for the files of the driver and of NVRTC."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib import import_module
from typing import Any

from cuda.pathfinder import DynamicLibNotFoundError, load_nvidia_dynamic_lib

from faultcuda._intercept.native.library import NAME

from .support import cache_folder

TESTED = ("0.14",)
_COMPILERS = {"nvrtc": "nvrtc", "nvjitlink": "nvJitLink"}


def adapt(tinygrad: Any, device: str, say: Callable[[str], None]) -> Iterator[None]:
    if device == "sim":
        os.environ["CACHEDB"] = os.path.join(cache_folder("tinygrad"), "cache.db")
    yield
    loader = import_module("tinygrad.runtime.support.c").DLL
    find = loader.findlib

    def find_library(name: str, *places: object) -> Any:
        return NAME if name == "cuda" else find(name, *places) or _from_a_wheel(name)

    loader.findlib = staticmethod(find_library)


def _from_a_wheel(name: str) -> str | None:
    """A machine with no GPU seldom has the toolkit."""
    with suppress(KeyError, DynamicLibNotFoundError):
        return str(load_nvidia_dynamic_lib(_COMPILERS[name]).abs_path)
    return None
