"""MLX. It caches only machine code, which a later process could not run on the simulator."""

import os
from collections.abc import Callable, Iterator
from typing import Any

TESTED = ("0.32",)


def adapt(core: Any, device: str, say: Callable[[str], None]) -> Iterator[None]:
    if device == "sim":
        os.environ["MLX_PTX_CACHE_DIR"] = ""
    yield
