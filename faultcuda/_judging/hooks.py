"""The hooks, through which alone the engine reaches checks, reporters and pools."""

from collections.abc import Iterable
from importlib import import_module
from pathlib import Path

import pluggy

from faultcuda._records import Finding, Report

from .trial import Trial

hookimpl = pluggy.HookimplMarker("faultcuda")
hookspec = pluggy.HookspecMarker("faultcuda")


class Hooks:
    @hookspec
    def faultcuda_check(self, trial: Trial) -> Iterable[Finding] | None:
        """Judge one run."""

    @hookspec
    def faultcuda_empty_pools(self) -> dict[str, int] | None:
        """Give a caching allocator's free blocks back to CUDA, and return the bytes still in use, by its name."""

    @hookspec
    def faultcuda_adapters(self) -> dict[str, str] | None:
        """Return, by a package's name, the module whose `adapt` is to run around its import."""

    @hookspec(firstresult=True)
    def faultcuda_render(self, report: Report, path: Path) -> str | None:
        """Return the text of the report file `path`, if its name asks for your format."""

    @hookspec(firstresult=True)
    def faultcuda_describe(self, findings: list[Finding], root: Path) -> str | None:
        """Return the text that a test with these findings fails with."""

    @hookspec
    def faultcuda_summarize(self, report: Report) -> str | None:
        """Return text for the terminal at the end of the run."""


def load_plugins() -> pluggy.PluginManager:
    """Register the built-in plugins, then those in the entry point group `faultcuda`."""
    manager = pluggy.PluginManager("faultcuda")
    manager.add_hookspecs(Hooks)
    for plugin in import_module("faultcuda_plugins").PLUGINS:
        manager.register(plugin)
    manager.load_setuptools_entrypoints("faultcuda")
    return manager


def empty_pools(manager: pluggy.PluginManager) -> dict[str, int]:
    return {name: used for pools in manager.hook.faultcuda_empty_pools() for name, used in pools.items()}
