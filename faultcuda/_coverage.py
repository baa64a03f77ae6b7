"""Carries the lines that isolated runs execute into the user's coverage.py data.

A run is measured by a second, in-memory `Coverage` with the user's settings. Its lines travel in a file, and the
process that the user is measuring adds them to its own data. Nothing here imports coverage.py unless that one did.
"""

import ast
import json
import linecache
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import chdir, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._records import Frame, Handler

if TYPE_CHECKING:
    from coverage import Coverage, CoverageData

_VARIABLE = "FAULTCUDA_COVERAGE"
_FILE = "coverage.json"
# coverage.py reads relative paths against the folder that it started in, and fixtures may leave that.
_START = os.getcwd()
# What a command line may have changed since the configuration file was read.
_COPIED = ["branch", "concurrency", "core", "cover_pylib", "include", "omit", "source", "source_pkgs", "timid"]
_OVERRIDDEN = {
    "context": None,
    "disable_warnings": ["no-sysmon-context", "no-sysmon", "no-ctracer", "already-imported", "include-ignored"],
    "dynamic_context": None,
    "parallel": False,
    "patch": [],
    "sigterm": False,
}

_meters: dict[int, tuple["Coverage", "CoverageData"]] = {}
_collected: list[tuple[dict[str, Any], bool]] = []


def environment() -> dict[str, str]:
    """The variables to add to a fresh worker's environment."""
    return {_VARIABLE: _settings() if _users_coverage() else ""}


@contextmanager
def measuring(context: str, folder: Path) -> Iterator[None]:
    """Around a run in a child process: leave its lines in `folder`, to be recorded under `context`."""
    if not (meter := _meter()):
        yield
        return
    _drain(*meter)
    if sys.version_info >= (3, 12):
        # The sysmon core reports a line only once.
        sys.monitoring.restart_events()
    try:
        yield
    finally:
        (folder / _FILE).write_text(json.dumps({"context": context, **_drain(*meter)}))


def collect(folder: Path, faulted: bool) -> None:
    """In the parent, after a run. One that crashed or hung has left nothing, or half a file."""
    if _users_coverage():
        with suppress(FileNotFoundError, json.JSONDecodeError):
            text = (folder / _FILE).read_text()
            (folder / _FILE).unlink()
            _collected.append((json.loads(text), faulted))


def merge() -> list[Handler]:
    """In the parent, after a test's runs: add them to the user's data, and return the `except` blocks that ran."""
    runs, _collected[:] = _collected[:], []
    if not runs or not (users := _users_coverage()):
        return []
    import coverage

    branch, static = users.get_option("run:branch"), str(users.get_option("run:context") or "")
    batch = coverage.CoverageData(no_disk=True)
    handlers = set()
    for run, faulted in runs:
        batch.set_context("|".join(filter(None, [static, run["context"]])).encode(errors="backslashreplace").decode())
        (batch.add_arcs if branch else batch.add_lines)(run["arcs" if branch else "lines"])
        batch.add_file_tracers(run["tracers"])
        for path, lines in run["lines"].items():
            blocks = _except_blocks(os.path.normpath(os.path.join(_START, path)))
            handlers |= {Handler(frame, faulted) for frame, body in blocks if not body.isdisjoint(lines)}
    _data_of(users).update(batch)
    getattr(batch, "close", lambda force: None)(force=True)
    return sorted(handlers, key=lambda handler: (handler.frame, handler.faulted))


def _users_coverage() -> "Coverage | None":
    module = sys.modules.get("coverage")
    current: Coverage | None = module.Coverage.current() if module and hasattr(module, "Coverage") else None
    return None if any(current is meter for meter, _ in _meters.values()) else current


@cache
def _data_of(users: "Coverage") -> "CoverageData":
    """Asked for once, since `get_data` walks the sources, and warns of those that are not imported yet."""
    with warnings.catch_warnings(action="ignore"):
        return users.get_data()


def _settings() -> str:
    if not (users := _users_coverage()):
        return os.environ.get(_VARIABLE, "")
    from coverage import CoverageException

    options: dict[str, Any] = {}
    for name in _COPIED:
        with suppress(CoverageException):  # An older coverage.py lacks the option.
            options[name] = users.get_option(f"run:{name}")
    options["concurrency"] = [name for name in options["concurrency"] or [] if name != "multiprocessing"]
    return json.dumps({"start": _START, "file": users.config.config_file, "options": options})


def _meter() -> tuple["Coverage", "CoverageData"] | None:
    """This process's own `Coverage`. It is never stopped, so that threads which outlive a run stay measured."""
    if os.getpid() not in _meters and (text := _settings()):
        import coverage

        settings = json.loads(text)
        with chdir(settings["start"]), warnings.catch_warnings(action="ignore"):
            meter = coverage.Coverage(data_file=None, config_file=settings["file"] or False)
            for name, value in (settings["options"] | _OVERRIDDEN).items():
                with suppress(coverage.CoverageException):
                    meter.set_option(f"run:{name}", value)
            _meters[os.getpid()] = meter, meter.get_data()
            meter.start()
    return _meters.get(os.getpid())


def _drain(meter: "Coverage", data: "CoverageData") -> dict[str, Any]:
    """Take out what was measured since the last call."""
    meter.switch_context("")  # Flushes, without the walk over the sources that `save` makes.
    lines = {path: ran for path in data.measured_files() if (ran := data.lines(path))}
    arcs = {path: data.arcs(path) for path in lines} if data.has_arcs() else {}
    tracers = {path: tracer for path in lines if (tracer := data.file_tracer(path))}
    if lines:
        data.purge_files(list(lines))
    return {"lines": lines, "arcs": arcs, "tracers": tracers}


@cache
def _except_blocks(path: str) -> list[tuple[Frame, frozenset[int]]]:
    """Each `except` line with the lines of its body. That line itself also runs when the exception does not match."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse("".join(linecache.getlines(path)))
    except (SyntaxError, ValueError):  # A plugin measures files that are not Python.
        return []
    return [
        (
            Frame(path, node.lineno, ""),
            frozenset(range(node.body[0].lineno, (node.end_lineno or 0) + 1)) - {node.lineno},
        )
        for node in ast.walk(tree)
        if isinstance(node, ast.ExceptHandler)
    ]
