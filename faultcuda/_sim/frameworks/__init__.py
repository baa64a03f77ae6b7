"""What a framework needs of the simulator itself. Its adapter, in `_frameworks/`, turns that on."""

import ctypes
import os
import re
from pathlib import Path

from faultcuda._intercept.native.library import RUNTIME_STAND_IN

BINARIES = {"cupy": "/cupy(_backends)?/", "torch": "/lib(torch|c10|caffe2)[^/]*$"}
admitted: set[str] = set()
"""The packages whose binaries have the simulator. Those of the others in `BINARIES` find no device."""


def redirect_loaded(package: str) -> None:
    """Lead a package to the simulator although it was imported first, and has found NVIDIA's runtime."""
    paths = set(
        re.findall(r" (/.*\.so[.\d]*)$", Path("/proc/self/maps").read_text(errors="surrogateescape"), re.MULTILINE)
    )
    runtimes = sorted(path for path in paths if "/libcudart.so." in path)
    if own := sorted(path for path in paths if re.search(BINARIES[package], path.rpartition("-packages")[2])):
        for path in *runtimes, *own:
            ctypes.CDLL(str(RUNTIME_STAND_IN)).faultcuda_redirect_late(os.fsencode(path))
