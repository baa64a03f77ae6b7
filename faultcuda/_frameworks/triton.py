"""Triton. Its cubins hold their PTX, and it links its launchers against a file of the driver's name."""

import os
import shutil
from collections.abc import Callable, Iterator
from tempfile import NamedTemporaryFile

from faultcuda._intercept.native.library import NAME, STAND_IN

from .support import cache_folder

TESTED = ("3.6",)


def adapt(triton: object, device: str, say: Callable[[str], None]) -> Iterator[None]:
    if device == "sim":
        folder = os.environ["TRITON_CACHE_DIR"] = os.environ["TRITON_LIBCUDA_PATH"] = cache_folder("triton")
        os.environ.pop("TRITON_DISABLE_LINE_INFO", None)
        if not os.path.exists(driver := os.path.join(folder, NAME)):
            with NamedTemporaryFile(dir=folder, delete=False) as copy:  # Another process may be linking already.
                os.replace(shutil.copy(STAND_IN, copy.name), driver)
    yield
