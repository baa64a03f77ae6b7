"""The packages that the simulator cannot run. Their binaries are told that there is no device."""

from collections.abc import Callable, Iterator
from types import ModuleType

from .support import needs_a_gpu

_CAUSES = {
    "jax": "its compiler gives only machine code",
    "warp": "its CUDA runtime is stripped, so its built-in kernels cannot be found",
}


def adapt(package: ModuleType, device: str, say: Callable[[str], None]) -> Iterator[None]:
    if device == "sim":
        say(needs_a_gpu(package.__name__, _CAUSES[package.__name__]))
    yield
