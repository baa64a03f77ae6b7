"""What faultcuda needs of pytest that has no public name."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pytest

Definition = Any
"""pytest's FixtureDef."""


def run_phases(item: pytest.Item, next_item: Any) -> list[pytest.TestReport]:
    """Run a test's set-up, call and teardown without logging them. What `next_item` needs is not torn down."""
    from _pytest.runner import runtestprotocol

    return runtestprotocol(item, log=False, nextitem=next_item)


def tear_down_to(session: pytest.Session, next_item: Any) -> None:
    """Finish the fixtures that `next_item` does not need, or all of them if it is None."""
    session._setupstate.teardown_exact(next_item)


def is_expected_to_fail(item: pytest.Item) -> bool:
    """A condition that cannot be evaluated is left for pytest to report."""
    from _pytest.skipping import evaluate_xfail_marks

    try:
        return evaluate_xfail_marks(item) is not None
    except pytest.fail.Exception:
        return False


def is_skipped(item: pytest.Item) -> bool:
    """Return whether a marker skips it. A condition that cannot be evaluated is left for pytest to report."""
    from _pytest.skipping import evaluate_skip_marks

    try:
        return evaluate_skip_marks(item) is not None
    except pytest.fail.Exception:
        return False


def fixture_definitions(item: pytest.Item) -> dict[str, Definition]:
    """Return the definition behind each fixture name that the test uses."""
    info = getattr(item, "_fixtureinfo", None)
    return {name: definitions[-1] for name, definitions in info.name2fixturedefs.items() if definitions} if info else {}


def instance_of(item: pytest.Item) -> object:
    """Return the object of the test's class, without making one."""
    return getattr(item, "_instance", None)


def before_unittest_body(item: pytest.Item, act: Callable[[], object]) -> bool:
    """Have `act` called between a TestCase's setUp and its method. Return False if the test is no TestCase."""
    case = getattr(item, "instance", None)
    if call_body := getattr(case, "_callTestMethod", None):
        vars(case)["_callTestMethod"] = lambda method: act() or call_body(method)
    return bool(call_body)


@contextmanager
def replacing(target: Any, **attributes: object) -> Iterator[None]:
    saved = {name: vars(target)[name] for name in attributes.keys() & vars(target).keys()}
    vars(target).update(attributes)
    try:
        yield
    finally:
        for name in attributes:
            del vars(target)[name]
        vars(target).update(saved)


def without_tracebacks(item: pytest.Item) -> Any:
    """Return a context in which the test's failures are not formatted."""
    return replacing(item, repr_failure=lambda *_, **__: "", _repr_failure_py=lambda *_, **__: "")


def detach(excinfo: pytest.ExceptionInfo[BaseException]) -> None:
    """Make it hold a copy of its exception without any traceback, so that it keeps no frame's variables alive."""

    def bare(error: BaseException | None, seen: frozenset[int]) -> Any:
        if error is None or id(error) in seen:
            return None
        copy = type(error).__new__(type(error), *error.args)
        copy.args, seen = error.args, seen | {id(error)}
        vars(copy).update(vars(error))
        copy.__cause__, copy.__context__ = bare(error.__cause__, seen), bare(error.__context__, seen)
        return copy

    with suppress(Exception):  # Its class cannot be made that way.
        vars(excinfo).update(_excinfo=(excinfo.type, bare(excinfo.value, frozenset()), None), _traceback=None)


def base_temporary_folder(config: pytest.Config) -> Path | None:
    """Return the folder that holds each `tmp_path`, if it has been made."""
    return getattr(getattr(config, "_tmp_path_factory", None), "_basetemp", None)


def move_temporary_folders(config: pytest.Config, folder: Path) -> None:
    if factory := getattr(config, "_tmp_path_factory", None):
        factory._basetemp = folder


def stop_capturing(config: pytest.Config) -> list[int]:
    """Leave output uncaptured from now on, touching no capture file. Return the descriptors of those files."""
    if not (manager := config.pluginmanager.get_plugin("capturemanager")):
        return []
    # Kept alive, since their finalizers would close the files.
    inherited = manager.faultcuda_inherited = manager._global_capturing
    files = [getattr(each, "tmpfile", None) for each in (inherited.out, inherited.err)]
    descriptors = [file.fileno() for file in files if file and manager._method == "fd"]
    manager._method, manager._global_capturing = "no", None
    manager.start_global_capturing()
    return descriptors


def ungrouped_options(config: pytest.Config) -> dict[str, str]:
    """Return the flags that were added to no group, as a conftest.py adds them, each with its destination."""
    return {name: option.dest for option in config._parser._anonymous.options for name in option.names()}


def unknown_settings(config: pytest.Config) -> list[str]:
    return list(config._get_unknown_ini_keys())


def raw_setting(config: pytest.Config, name: str) -> Any:
    """Return a setting as its file has it, whatever its type. It needs pytest 9."""
    return vars(config)["_inicfg"][name].value
