"""The packages that the simulator cannot reach."""

from collections.abc import Callable, Iterator
from types import ModuleType

_STRIPPED = "it has a stripped copy of CUDA's runtime, which faultcuda cannot stand in for"
_REASONS = {"jax": "its compiler makes only machine code", "rmm": _STRIPPED, "warp": _STRIPPED}


def adapt(package: ModuleType, device: str, say: Callable[[str], None]) -> Iterator[None]:
    if device == "sim":
        name = package.__name__
        say(f"{name} cannot use the simulator: {_REASONS[name]}. Its CUDA code needs a GPU (device=gpu).")
    yield
