"""Running each adapter around the import of its package."""

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from importlib.machinery import ExtensionFileLoader, ModuleSpec, SourceFileLoader
from types import ModuleType

from faultcuda._intercept.python import Shim

from .drivers import lead_ctypes_to_the_stand_in

# PyTorch takes seconds over this, when the first optimizer is made. It makes no CUDA call.
_IMPORTED_LATE = {"torch": "torch._dynamo"}


def import_ahead() -> None:
    """Import now what each trial that starts from this process would otherwise import for itself."""
    for package in _IMPORTED_LATE.keys() & sys.modules.keys():
        with suppress(Exception):  # A test that needs it gets the error.
            import_module(_IMPORTED_LATE[package])


def _say_on_stderr(text: str) -> None:
    print(f"faultcuda: {text}", file=sys.stderr)


def adapt_on_import(shim: Shim, adapters: Mapping[str, str], say: Callable[[str], None] = _say_on_stderr) -> None:
    """`adapters` names a module for each package, and `say` shows the user a line. They need the native shim."""
    if not shim.native:
        return
    if watcher := next((each for each in sys.meta_path if isinstance(each, ImportWatcher)), None):
        watcher.adapters.update(adapters)  # This is pytest under `faultcuda run`, or its second session.
        watcher.say = say
        return
    lead_ctypes_to_the_stand_in()
    sys.meta_path.insert(0, watcher := ImportWatcher(shim.device.name, dict(adapters), say))
    for name in sorted(adapters.keys() & sys.modules.keys()):
        watcher.run(name, lambda _: None, sys.modules[name])  # pytest 9.2 imports what `filterwarnings` names first.


class ImportWatcher:
    """A finder for `sys.meta_path`."""

    def __init__(self, device: str, adapters: dict[str, str], say: Callable[[str], None]) -> None:
        self._device, self.adapters, self.say = device, adapters, say

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in self.adapters:
            return None
        later = [each for each in sys.meta_path[sys.meta_path.index(self) + 1 :] if hasattr(each, "find_spec")]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if spec and isinstance(spec.loader, SourceFileLoader | ExtensionFileLoader):
            vars(spec.loader)["exec_module"] = partial(self.run, name, spec.loader.exec_module)
        return spec

    def run(self, name: str, execute: Callable[[ModuleType], None], package: ModuleType) -> None:
        """The user's import must not fail of an adapter."""
        try:
            adapter = import_module(self.adapters[name])
            steps = adapter.adapt(package, self._device, self.say)
            next(steps, None)
        except Exception as error:
            self._give_up(name, error)
            return execute(package)
        execute(package)
        try:
            next(steps, None)
            self._check_version(name, package, getattr(adapter, "TESTED", ()))
        except Exception as error:
            self._give_up(name, error)

    def _check_version(self, name: str, package: ModuleType, tested: Sequence[str]) -> None:
        from importlib.metadata import version

        if not tested:
            return
        name = name.partition(".")[0]
        found = str(getattr(package, "__version__", "") or version(name))
        if not any(f"{found}.".startswith(f"{each}.") for each in tested):
            self.say(f"it was tested with {name} {' and '.join(tested)}, and this is {found}.")

    def _give_up(self, name: str, error: Exception) -> None:
        self.say(f"the adapter for {name} failed, so some or all of its calls will not be seen: {error!r}")
