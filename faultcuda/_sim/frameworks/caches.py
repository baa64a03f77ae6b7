"""Kernels that are compiled for the simulator stay out of the caches that a GPU uses."""

import os
from pathlib import Path


def cache_folder(package: str) -> str:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "faultcuda", package)
    folder.mkdir(parents=True, exist_ok=True)
    return str(folder)
