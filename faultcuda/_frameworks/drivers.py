"""Code that searches for the driver's file, or opens it by its path, would slip past the stand-in."""

import ctypes.util
import os
import re

from faultcuda._compat.cpython import before_ctypes_opens
from faultcuda._intercept.native.library import NAME

_DRIVER_FILE = re.compile(r"libcuda\.so(\.\d+)*")


def lead_ctypes_to_the_stand_in() -> None:
    find_library = ctypes.util.find_library
    ctypes.util.find_library = lambda name: NAME if name == "cuda" else find_library(name)
    before_ctypes_opens(lambda path: NAME if _DRIVER_FILE.fullmatch(os.path.basename(path)) else path)
