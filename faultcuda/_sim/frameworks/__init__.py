"""What a framework needs of the simulator itself. Its adapter, in `_frameworks/`, turns that on."""

import ctypes
import os
import re
from pathlib import Path

from faultcuda._intercept.native.library import FRAMEWORK_BINARIES, RUNTIME_STAND_IN

admitted: set[str] = set()
"""The packages whose binaries have the simulator. Those of the others in `FRAMEWORK_BINARIES` find no device."""


def redirect_loaded(package: str) -> None:
    """Lead a package to the simulator although it was imported first, and has found NVIDIA's runtime."""
    paths = set(
        re.findall(r" (/.*\.so[.\d]*)$", Path("/proc/self/maps").read_text(errors="surrogateescape"), re.MULTILINE)
    )
    runtimes = sorted(path for path in paths if "/libcudart.so." in path)
    if own := sorted(path for path in paths if re.search(FRAMEWORK_BINARIES[package], path.rpartition("-packages")[2])):
        for path in *runtimes, *own:
            ctypes.CDLL(str(RUNTIME_STAND_IN)).faultcuda_redirect_late(os.fsencode(path))
