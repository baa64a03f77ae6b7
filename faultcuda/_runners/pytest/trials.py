"""One trial of a test, from inside the process that runs it."""

import gc
import os
import sys
from collections.abc import Callable

import pytest

from faultcuda._compat import pytest_internals
from faultcuda._compat.pluggy_internals import divert
from faultcuda._faults import Condition, Fault, parse_spec
from faultcuda._isolation import Journal, Workspace
from faultcuda._records import Run
from faultcuda._sweep import Request

from . import doctests, line_coverage
from .items import MarkSettings, shared_fixtures
from .messages import hearing_messages
from .observer import Observer
from .random_seeds import remember_seeds, rewind_seeds

_REPORTING_HOOKS = (
    "pytest_runtest_logstart",
    "pytest_runtest_logreport",
    "pytest_runtest_logfinish",
    "pytest_warning_recorded",
    "pytest_exception_interact",
    "pytest_sessionfinish",
    "pytest_terminal_summary",
    "pytest_timeout_set_timer",
)


class OwnProtocol:
    """Registered after the other plugins, it comes before their ways to run a test."""

    def __init__(self, run: Callable[[pytest.Item], bool]) -> None:
        self._run = run

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> bool:
        return self._run(item)


def silence(config: pytest.Config, workspace: Workspace) -> None:
    """Cut this process off from the user's terminal, debugger, time limit, reports and temporary folders."""
    manager = config.pluginmanager
    for name in vars(manager.hook).keys() & _REPORTING_HOOKS:
        divert(getattr(manager.hook, name), lambda *_: None)
    if manager.has_plugin("pdbtrace"):
        manager.unregister(name="pdbtrace")
    pytest_internals.move_temporary_folders(config, workspace.scratch.resolve())


def capture_output(config: pytest.Config, workspace: Workspace) -> None:
    """Send stdout and stderr to the workspace, where they survive a crash."""
    output = workspace.open_to_append(workspace.output)
    for descriptor in 1, 2, *pytest_internals.stop_capturing(config):
        os.dup2(output, descriptor)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)


def set_up_shared_fixtures(item: pytest.Item) -> list[pytest.TestReport]:
    """Take the test through its set-up and teardown, with no function-scoped fixture and no body."""
    shared = shared_fixtures(item)
    names = [name for name in getattr(item, "fixturenames", ()) if name in shared]
    replacing = pytest_internals.replacing
    with replacing(item, fixturenames=names), replacing(item.config.option, setuponly=True):
        reports = run_once(item)
    remember_seeds(item)
    return reports


def run_trial(
    item: pytest.Item, marks: MarkSettings, observer: Observer, request: Request, workspace: Workspace, journal: Journal
) -> None:
    """Run the test with the faults, then `repeats` more times, then once without them if `rerun` is set."""
    faults = [part for spec in request.faults for part in parse_spec(spec).parts]

    def observe(faults: list[Fault | Condition], journal: Journal | None, caches: tuple[str, ...]) -> Run:
        rewind_seeds(item)
        with observer.observing(marks, faults, journal, caches) as seen:
            run_once(item)
        return seen.watch.log.run

    # Formatting a traceback would take longer than all the rest.
    with pytest_internals.without_tracebacks(item):
        gc.collect()
        gc.freeze()  # Each collection then skips the objects that were there before the test.
        with line_coverage.measuring(request.label, workspace.folder), hearing_messages(workspace.output, journal):
            survivors = observe(faults, journal, request.caches).survivors
        for _ in range(request.repeats):
            journal(Run(repeats=[observe(faults, None, request.caches)]))
        if request.rerun:
            caches = request.caches if faults else tuple({call.stack_id for call in survivors})
            observe([], lambda part: journal(Run(rerun=part)), caches)
    sys.stdout.flush()


def run_once(item: pytest.Item) -> list[pytest.TestReport]:
    """Run the test once. With its parent as the next item, pytest keeps the shared fixtures."""
    with doctests.repeatable(item):
        return pytest_internals.run_phases(item, item.parent)
