"""Finding the stand-in and the driver behind it."""

import ctypes
import os
import subprocess
import sys
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from faultcuda import _catalog

NAME, RUNTIME = _catalog.DRIVER.file_names[0], _catalog.RUNTIME.file_names[0]
DRIVER_LINK = "libfaultcuda_driver.so"
"""The stand-in depends on a link with this name beside it. So what it has no hook for is found in the real driver."""

# Each library needs the others by the names of their files, so a wheel holds all that it depends on.
STAND_IN, RUNTIME_STAND_IN, BRIDGE, LOOPS, NVML = (
    Path(__file__).with_name(name) for name in ("standin.so", "runtime.so", DRIVER_LINK, "loops.so", "nvml.so")
)

FRAMEWORK_BINARIES = {"cupy": "/cupy(_backends)?/", "torch": "/lib(torch|c10|caffe2)[^/]*$"}
FALLS_BACK_TO_CPU = (
    "/(jaxlib|jax_plugins|tensorflow|warp/bin)/|/cuda/bindings/.*runtime|/lib(nvrtc|nvJitLink|nvvm)[^/]*$"
)
"""The binaries that cannot use the simulator, and work without a GPU. Both Python and C read this pattern."""

# In a process of its own, because whichever library is loaded first gets the name.
_FIND_DRIVER = f"""
import ctypes, sys
found = (ctypes.c_char_p * 4)()
ctypes.CDLL("libdl.so.2").dladdr(ctypes.CDLL("{NAME}").cuInit, found)
sys.stdout.buffer.write(found[0])
"""


def problem(device: str = "gpu") -> str | None:
    """Return why the native shim is unavailable, with the cure, or None. It loads nothing into this process."""
    if not STAND_IN.exists():
        return (
            "faultcuda was installed without a C compiler, so it sees only calls made through cuda.bindings. "
            "Install gcc or clang, then install faultcuda again with pip's --force-reinstall --no-cache-dir."
        )
    if library := loaded():
        return (
            None
            if hasattr(library, "faultcuda_trace")
            else (
                "CUDA was loaded before faultcuda, so it sees only calls made through cuda.bindings. "
                "Start the program with `faultcuda run --`. For pytest it is enough to make `-p faultcuda` its first "
                "plugin, unless a warning filter imports PyTorch or the like."
            )
        )
    if device == "gpu" and not find_driver(device):
        return f"there is no NVIDIA driver ({NAME}). Install one, or add its folder to LD_LIBRARY_PATH."
    return None


def loaded() -> ctypes.CDLL | None:
    """Return whichever library has the driver's name in this process."""
    try:
        return ctypes.CDLL(NAME, os.RTLD_NOLOAD)
    except OSError:
        return None


def find_driver(device: str) -> Path | None:
    """Return the library to put behind the stand-in."""
    if device == "gpu":
        return _search(os.environ.get("LD_LIBRARY_PATH", ""))
    return BRIDGE if BRIDGE.exists() and RUNTIME_STAND_IN.exists() else None


@cache
def _search(library_path: str) -> Path | None:
    variables = {**os.environ, "LD_LIBRARY_PATH": library_path, "LD_PRELOAD": ""}
    probe = subprocess.run([sys.executable, "-I", "-S", "-c", _FIND_DRIVER], capture_output=True, env=variables)
    return None if probe.returncode else Path(os.fsdecode(probe.stdout)).absolute()


def link(folder: Path, driver: Path) -> Path:
    """Put links to the stand-in and the driver side by side, and return the one to load."""
    links = {NAME: STAND_IN, "libcuda.so": STAND_IN, DRIVER_LINK: driver}
    if driver == BRIDGE:
        links |= {RUNTIME: RUNTIME_STAND_IN, "libcudart.so": RUNTIME_STAND_IN, STAND_IN.name: STAND_IN}
    for name, target in links.items():
        (folder / name).unlink(missing_ok=True)
        (folder / name).symlink_to(target)
    return folder / NAME


def load_bridge() -> ctypes.CDLL | None:
    """Put both stand-ins in front of this process's native code. None if CUDA's own driver has come first."""
    if not loaded() and STAND_IN.exists() and find_driver("sim"):
        with TemporaryDirectory(prefix="faultcuda-") as links:
            # Global, so that cuda-bindings finds its nvrtcGetCUBIN.
            ctypes.CDLL(str(link(Path(links), BRIDGE).with_name(RUNTIME)), os.RTLD_GLOBAL)
    library = loaded()
    return library if hasattr(library, "faultcuda_embed") else None


def unpooled() -> dict[str, str]:
    """Return the variables that turn JAX's pool off. It cannot be emptied, so later allocations would miss CUDA."""
    return {name: os.environ.get(name, "platform") for name in ["XLA_PYTHON_CLIENT_ALLOCATOR"]}
