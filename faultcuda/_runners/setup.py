"""What the pytest plugin and the command line both need before anything runs."""

import platform
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import pluggy

from faultcuda._errors import UsageError
from faultcuda._errors.log import log, start_log
from faultcuda._faults import Condition, Place, Spec, parse_spec, read_place
from faultcuda._frameworks import ADAPTERS
from faultcuda._gate import Gate, check_writable, given_path
from faultcuda._intercept import native as native_shim
from faultcuda._judging import Judge, Project, Subject, load_plugins
from faultcuda._options import Options
from faultcuda._options.values import read_as
from faultcuda._sweep import Changes, Scope, resolve_only

from .devices import choose_device


@dataclass(frozen=True)
class Setup:
    options: Options
    device: str
    specs: list[Spec]
    caches: tuple[Place, ...]
    scope: Scope
    project: Project
    hooks: pluggy.PluginManager
    gate: Gate

    def judge(self, subject: Subject, only: Iterable[Path] = ()) -> Judge:
        """Return the judge of one test or command. What `only` names counts as the project."""
        return Judge(self.hooks, self.project.including(only), subject)

    def describe_device(self) -> str:
        return "device gpu" if self.device == "gpu" else "device sim (the simulator)"

    def blind_spots(self) -> list[str]:
        """Return why some calls cannot be seen, with the cure."""
        problem = native_shim.problem(self.device) or native_shim.python_frames_problem()
        return [f"Note: {problem}"] if problem else []


def adapters(hooks: pluggy.PluginManager) -> dict[str, str]:
    """A plugin's adapter takes the place of a built-in one."""
    return {name: module for table in (ADAPTERS, *hooks.hook.faultcuda_adapters()) for name, module in table.items()}


def prepare(options: Options, root: Path) -> Setup:
    """All that can be wrong with the options is refused here, or by the gate's `open_files`."""
    specs = list(map(parse_spec, options.inject))
    caches = tuple(read_as("caches", place, read_place) for place in options.caches)
    only = resolve_only(options.only, Path.cwd())
    project = Project(root, options.own).including(only)
    scope = Scope(only, Changes(options.changed, root) if options.changed else None)
    device, hooks = choose_device(options.device), load_plugins()
    if device == "gpu" and any(Condition("devices") in spec.conditions for spec in specs):
        raise UsageError("devices=2 adds a GPU to the simulator, and cannot be had on the device gpu. Use device=sim.")
    gate = Gate(options, root, device, hooks)
    if options.log:
        from importlib.metadata import version

        check_writable("log", given_path(options.log))
        start_log(given_path(options.log))
        versions = ", ".join(f"{name} {version(name)}" for name in ("faultcuda", "cuda-bindings", "pytest"))
        log.info("%s, Python %s, device %s, in %s: %s", versions, platform.python_version(), device, root, options)
    return Setup(options, device, specs, caches, scope, project, hooks, gate)
