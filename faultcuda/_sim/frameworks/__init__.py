"""What PyTorch and CuPy need to run on the simulator. An adapter is loaded only when its package is imported."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

ADAPTERS = {"torch": "pytorch", "cupy": "cupy"}
"""Each has `TRIED`, the versions that it was tested with, and `adapt`, which returns whether it could."""
adapted: set[str] = set()
"""The packages that have the simulator. The others find no device."""


class ImportWatcher:
    """A finder for `sys.meta_path`."""

    def __init__(self, note: Callable[[str], None]) -> None:
        self._note = note

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in ADAPTERS:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if spec and spec.loader and spec.has_location:
            vars(spec.loader)["exec_module"] = partial(self._import, name, spec.loader.exec_module)
        return spec

    def _import(self, name: str, execute: Callable[[ModuleType], None], package: ModuleType) -> None:
        adapted.add(name)  # It may count the devices as it is imported.
        execute(package)
        adapter, version = import_module(f"{__name__}.{ADAPTERS[name]}"), str(getattr(package, "__version__", ""))
        if not adapter.adapt(package, self._note):
            adapted.remove(name)
        elif ".".join(version.split(".")[:2]) not in adapter.TRIED:
            tried = " and ".join(adapter.TRIED)
            print(f"faultcuda: the simulator was tested with {name} {tried}, and this is {version}.", file=sys.stderr)
