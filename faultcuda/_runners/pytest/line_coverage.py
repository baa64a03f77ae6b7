"""Carries the lines that isolated runs execute into the user's coverage.py data.

A fork goes on with the measurement that it inherits, and a fresh worker starts one with the user's settings. A run's
lines travel in a file, and the user's process adds them to its data. Nothing is imported unless the user is measuring.
"""

import ast
import json
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import chdir, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from faultcuda._compat import coverage_internals
from faultcuda._records import Frame, Handler, syntax_tree

if TYPE_CHECKING:
    from coverage import Coverage, CoverageData

_VARIABLE = "FAULTCUDA_COVERAGE"
_FILE = "coverage.json"
# coverage.py reads relative paths against the folder that it started in, and fixtures may leave that.
_START = os.getcwd()
# What a command line may have changed since the configuration file was read.
_COPIED = ["branch", "concurrency", "core", "cover_pylib", "include", "omit", "source", "source_pkgs", "timid"]
_OVERRIDDEN: dict[str, Any] = {"dynamic_context": None, "parallel": False, "patch": [], "sigterm": False}

_workers_settings = os.environ.pop(_VARIABLE, "")
_collected: list[tuple[dict[str, Any], bool]] = []


def environment() -> dict[str, str]:
    """The variables to add to a fresh worker's environment."""
    if not (current := _current()):
        return {}
    from coverage.exceptions import ConfigError

    options: dict[str, Any] = {}
    for name in _COPIED:
        with suppress(ConfigError):  # An older coverage.py lacks the option.
            options[name] = current.get_option(f"run:{name}")
    options["concurrency"] = [name for name in options["concurrency"] or [] if name != "multiprocessing"]
    return {_VARIABLE: json.dumps({"start": _START, "file": current.config.config_file, "options": options})}


@contextmanager
def measuring(context: str, folder: Path) -> Iterator[None]:
    """Around a run in a child process: leave its lines in `folder`, to be recorded under `context`."""
    if not (current := _current()) or not coverage_internals.is_collecting(current):
        yield
        return
    with _in_memory() as earlier, _in_memory() as data:
        coverage_internals.record_into(current, earlier)
        coverage_internals.flush(current)
        coverage_internals.record_into(current, data)
        if sys.version_info >= (3, 12):
            sys.monitoring.restart_events()  # The sysmon core reports a line only once.
        try:
            yield
        finally:
            coverage_internals.flush(current)
            (folder / _FILE).write_text(json.dumps({"context": context, **_contents(data)}))


def collect(folder: Path, faulted: bool) -> None:
    """In the parent, after a run. One that crashed or hung has left nothing, or half a file."""
    if _current() and not _workers_settings:
        with suppress(FileNotFoundError, json.JSONDecodeError):
            text = (folder / _FILE).read_text()
            (folder / _FILE).unlink()
            _collected.append((json.loads(text), faulted))


def merge() -> list[Handler]:
    """In the parent, after a test's runs: add them to the user's data, and return the `except` blocks that ran."""
    runs, _collected[:] = _collected[:], []
    if not runs or not (current := _current()):
        return []
    branch, static = current.get_option("run:branch"), str(current.get_option("run:context") or "")
    with _in_memory() as batch:
        for run, _ in runs:
            context = "|".join(filter(None, [static, run["context"]]))
            batch.set_context(context.encode(errors="backslashreplace").decode())
            (batch.add_arcs if branch else batch.add_lines)(run["arcs" if branch else "lines"])
            batch.add_file_tracers(run["tracers"])
        _data_of(current).update(batch)
    handlers = {
        Handler(frame, faulted)
        for run, faulted in runs
        for path, lines in run["lines"].items()
        for frame, body in _except_blocks(os.path.normpath(os.path.join(_START, path)))
        if not body.isdisjoint(lines)
    }
    return sorted(handlers, key=lambda handler: (handler.frame, handler.faulted))


def _current() -> "Coverage | None":
    kind = getattr(sys.modules.get("coverage"), "Coverage", None)
    return kind.current() if kind else None


@contextmanager
def _in_memory() -> Iterator["CoverageData"]:
    from coverage import CoverageData

    data = CoverageData(no_disk=True)
    try:
        yield data
    finally:
        if hasattr(data, "close"):  # New in coverage.py 7.10. Without it, Python 3.13 warns of the open database.
            data.close(force=True)


@cache
def _data_of(current: "Coverage") -> "CoverageData":
    """Asked for once, since `get_data` walks the sources, and warns of those that are not imported yet."""
    with warnings.catch_warnings(action="ignore"):
        return current.get_data()


def _contents(data: "CoverageData") -> dict[str, Any]:
    lines = {path: ran for path in data.measured_files() if (ran := data.lines(path))}
    arcs = {path: data.arcs(path) for path in lines} if data.has_arcs() else {}
    tracers = {path: tracer for path in lines if (tracer := data.file_tracer(path))}
    return {"lines": lines, "arcs": arcs, "tracers": tracers}


@cache
def _except_blocks(path: str) -> list[tuple[Frame, frozenset[int]]]:
    """Each `except` line with the lines of its body. That line itself also runs when the exception does not match."""
    return [
        (
            Frame(path, node.lineno, ""),
            frozenset(range(node.body[0].lineno, (node.end_lineno or 0) + 1)) - {node.lineno},
        )
        for node in ast.walk(syntax_tree(path))
        if isinstance(node, ast.ExceptHandler)
    ]


def _start_in_worker(settings: dict[str, Any]) -> None:
    """Once and early, so that threads which outlive a run are measured, and forks inherit it."""
    import coverage

    with chdir(settings["start"]), warnings.catch_warnings(action="ignore"):
        meter = coverage.Coverage(data_file=None, config_file=settings["file"] or False)
        for name, value in (settings["options"] | _OVERRIDDEN).items():
            with suppress(coverage.exceptions.ConfigError):
                meter.set_option(f"run:{name}", value)
        meter.start()


if _workers_settings:
    _start_in_worker(json.loads(_workers_settings))
