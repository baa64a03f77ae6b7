"""RMM. Its binaries hold stripped copies of CUDA's runtime, and its Cython code calls that of cuda-bindings."""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from .support import needs_a_gpu

TESTED = ("26.10",)
_BINARIES = {"librmm": "*.so", "rmm": "*.so", "cuda.bindings": "_*/*runtime*.so"}


def adapt(rmm: object, device: str, say: Callable[[str], None]) -> Iterator[None]:
    yield
    if device != "sim":
        return
    from faultcuda._sim.c.stripped import redirect

    folders = (
        (Path(each), files)
        for name, files in _BINARIES.items()
        for each in getattr(sys.modules.get(name), "__path__", ())
    )
    if missed := [path.name for folder, files in folders for path in folder.rglob(files) if not redirect(path)]:
        say(needs_a_gpu("rmm", f"the functions of the stripped CUDA runtime in {missed[0]} cannot be found"))
