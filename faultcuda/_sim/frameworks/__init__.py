"""What PyTorch and CuPy need to run on the simulator. An adapter is loaded only when its package is imported."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec, SourceFileLoader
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
        later = [each for each in sys.meta_path[sys.meta_path.index(self) + 1 :] if hasattr(each, "find_spec")]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if spec and isinstance(spec.loader, SourceFileLoader):
            vars(spec.loader)["exec_module"] = partial(self._import, name, spec.loader.exec_module)
        return spec

    def _import(self, name: str, execute: Callable[[ModuleType], None], package: ModuleType) -> None:
        adapted.add(name)  # It may count the devices as it is imported.
        execute(package)
        adapter, version = import_module(f"{__name__}.{ADAPTERS[name]}"), str(getattr(package, "__version__", ""))
        try:
            is_adapted = adapter.adapt(package, self._note)
        except Exception as error:  # The user's import must not fail of it.
            is_adapted = False
            _say(f"{name} {version} cannot use the simulator, and will find no device: {error!r}")
        if not is_adapted:
            adapted.remove(name)
        elif ".".join(version.split(".")[:2]) not in adapter.TRIED:
            _say(f"the simulator was tested with {name} {' and '.join(adapter.TRIED)}, and this is {version}.")


def _say(text: str) -> None:
    print(f"faultcuda: {text}", file=sys.stderr)
