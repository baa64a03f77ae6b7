"""What several adapters need."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from faultcuda._intercept.native import Native
from faultcuda._intercept.python import Shim, installed
from faultcuda._isolation import OWN_CACHE


def shims() -> tuple[Shim, Native]:
    """An adapter runs only where both are installed."""
    shim = installed()
    assert shim
    assert shim.native
    return shim, shim.native


@contextmanager
def admitting(package: str, device: str) -> Iterator[None]:
    """Let a package's binaries find the simulator, unless the block fails. It may look as it is imported."""
    if device != "sim":
        yield
        return
    from faultcuda._sim.frameworks import admitted, redirect_loaded

    admitted.add(package)
    redirect_loaded(package)
    try:
        yield
    except Exception:
        admitted.remove(package)
        raise


def needs_a_gpu(package: str, cause: str) -> str:
    return f"{package} cannot use the simulator: {cause}. Its CUDA code needs a GPU (device=gpu)."


def cache_folder(package: str) -> str:
    """Return where to keep kernels that were compiled for the simulator, away from those that a GPU uses."""
    folder = Path(OWN_CACHE, package)
    folder.mkdir(parents=True, exist_ok=True)
    return str(folder)
