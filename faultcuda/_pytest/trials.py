"""One isolated run of a test, from inside the process that makes it."""

import gc
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

from .. import _coverage
from .._isolation import Journal, Workspace
from .._records import Run
from .._rules import Fault, parse_spec
from .._sweep import Request
from . import doctests
from .chance import remember_chance, rewind_chance
from .items import Wishes, fixtures
from .observer import Observer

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


def silencer(config: pytest.Config, workspace: Workspace) -> Callable[[], None]:
    """What cuts a process off from the user's terminal, debugger, time limit, reports and temporary folders."""
    manager, scratch = config.pluginmanager, workspace.scratch.resolve()
    names = vars(manager.hook).keys() & _REPORTING_HOOKS
    deaf = {name: manager.subset_hook_caller(name, manager.get_plugins()) for name in names}

    def silence() -> None:
        vars(manager.hook).update(deaf)
        if manager.has_plugin("pdbtrace"):
            manager.unregister(name="pdbtrace")
        if factory := getattr(config, "_tmp_path_factory", None):
            factory._basetemp = scratch

    return silence


def capture_output(config: pytest.Config, workspace: Workspace) -> None:
    """Send it all to the workspace, where it survives a crash. In a fork, pytest's capture files are the parent's."""
    output = workspace.open_to_append(workspace.output)
    descriptors = [1, 2]
    if manager := config.pluginmanager.get_plugin("capturemanager"):
        parents = manager.inherited = manager._global_capturing
        files = [getattr(each, "tmpfile", None) for each in (parents.out, parents.err)]
        descriptors += [file.fileno() for file in files if file and manager._method == "fd"]
        manager._method, manager._global_capturing = "no", None
        manager.start_global_capturing()
    for descriptor in descriptors:
        os.dup2(output, descriptor)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)


@contextmanager
def replacing(item: Any, **attributes: object) -> Iterator[None]:
    saved = {name: vars(item)[name] for name in attributes.keys() & vars(item).keys()}
    vars(item).update(attributes)
    try:
        yield
    finally:
        for name in attributes:
            del vars(item)[name]
        vars(item).update(saved)


def set_up_wider_fixtures(item: pytest.Item) -> bool:
    """Take the test through its set-up with no function-scoped fixture and no body. False if it would not run."""
    wider = {name for name, definition in fixtures(item).items() if definition.scope != "function"}
    names = [name for name in getattr(item, "fixturenames", ()) if name in wider]
    with replacing(item, fixturenames=names), replacing(item.config.option, setuponly=True):
        reports = _run_once(item)
    remember_chance(item)
    return reports[0].passed


def run_trial(
    item: pytest.Item, wishes: Wishes, observer: Observer, request: Request, workspace: Workspace, journal: Journal
) -> None:
    """Run the test with the faults, then once more without, to see whether they left anything broken."""
    faults = [fault for spec in request.faults for fault in parse_spec(spec).faults]

    def observe(faults: list[Fault], journal: Journal | None, caches: tuple[str, ...]) -> Run:
        rewind_chance(item)
        with observer.observing(wishes, faults, journal, caches) as seen:
            _run_once(item)
        return seen.watch.log.run

    # Formatting a traceback would take longer than all the rest.
    with replacing(item, repr_failure=lambda *_, **__: "", _repr_failure_py=lambda *_, **__: ""):
        gc.freeze()
        with _coverage.measuring(request.label, workspace.folder):
            left = observe(faults, journal, request.caches).survivors
        survivors = {call.stack_id for call in left}
        is_recoverable = all(fault.error.recoverable for fault in faults)
        if request.rerun_always or is_recoverable:
            caches = request.caches if faults else tuple(survivors)
            rerun = observe([], lambda part: journal(Run(rerun=part)), caches)
            # What only the error path acquires may be a cache, which the same fault would not make grow.
            unusual = survivors - set(caches) - _stacks(rerun)
            if unusual and is_recoverable and rerun.outcome == "passed":
                repeat = observe(faults, None, tuple(survivors))
                kept = {call.stack_id for call in left if call.handle not in (*rerun.retired, *repeat.retired)}
                journal(Run(bounded=sorted(unusual - (kept & _stacks(repeat))) if repeat.fired else []))
    sys.stdout.flush()


def _stacks(run: Run) -> set[str]:
    return {each.call.stack_id for each in run.reached}


def _run_once(item: Any) -> list[pytest.TestReport]:
    """Given its own parent as what comes next, pytest tears down nothing but the test."""
    with doctests.repeatable(item):
        return runtestprotocol(item, log=False, nextitem=item.parent)
