"""The pytest entry point. pytest loads it at every start, so it imports next to nothing until it is turned on."""

import os
import sys
from collections.abc import Generator, Iterable
from typing import Any

import pytest

from ._errors import FaultcudaError, nearest, require_linux
from ._options import OPTIONS, SESSION, WORKER
from ._options.values import OFF

_MARKERS = [
    "inject(**fault): make CUDA calls fail during this test (faultcuda)",
    "faultcuda_accept(kind, reason): accept one kind of faultcuda finding for this test",
]


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("faultcuda", "fault injection for CUDA")
    parser.addini("faultcuda", "true turns faultcuda on, and false keeps its other settings from doing so", default="")
    for option in OPTIONS:
        group.addoption(f"--faultcuda-{option.flag}", **option.argparse)
        kind: Any = "linelist" if option.repeats else None
        parser.addini(f"faultcuda_{option.name}", option.help, kind, default=None)


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None, None, None]:
    """A conftest.py may use CUDA as it is imported."""
    _turn_on_if_asked(early_config)
    yield
    if any(word.startswith("--faultcuda") for word in args):
        flags = [word.partition("=")[0] for word in parser.parse_known_and_unknown_args(args)[1]]
        _refuse_misspelt(flags, "an option", [f"--faultcuda-{option.flag}" for option in OPTIONS])
    settings_file = early_config.inipath.read_bytes() if early_config.inipath else b""
    if b"faultcuda" in settings_file.lower() or "faultcuda_" in " ".join(args).lower():
        from ._compat.pytest_internals import unknown_settings

        _refuse_misspelt(unknown_settings(early_config), "a setting", [f"faultcuda_{each.name}" for each in OPTIONS])


def pytest_plugin_registered(plugin: object, manager: pytest.PytestPluginManager) -> None:
    config = manager.get_plugin("pytestconfig")
    if config and type(plugin) is type(sys) and _names_us(vars(plugin).get("pytest_plugins")):
        _turn_on(config)


def pytest_pycollect_makeitem(collector: pytest.Collector, name: str, obj: object) -> None:
    if name == "pytest_plugins" and _names_us(obj):
        _turn_on(collector.config)


def pytest_configure(config: pytest.Config) -> None:
    for marker in _MARKERS:
        config.addinivalue_line("markers", marker)
    _turn_on_if_asked(config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector: pytest.Collector) -> Generator[None, Any, Any]:
    """A decorator's complaint needs the user's line, and no traceback."""
    report = yield
    raised = getattr(getattr(report, "call", None), "excinfo", None)
    if raised and isinstance(raised.value, FaultcudaError):
        from ._records.python_frames import record_exception

        lines = [frame.location(collector.config.rootpath) for frame in record_exception(raised.value).stack[:1]]
        report.longrepr = ": ".join([*lines, "faultcuda", str(raised.value)])
    return report


def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.config.pluginmanager.has_plugin(SESSION):
        return
    decorated = any(hasattr(getattr(item, name, None), "faultcuda_marks") for name in ("obj", "cls"))
    if decorated or item.get_closest_marker("inject"):
        _refuse()


@pytest.fixture
def faultcuda(request: pytest.FixtureRequest) -> Any:
    """The CUDA calls that this test has made, the faults that have fired and the resources that are alive."""
    session = request.config.pluginmanager.get_plugin(SESSION)
    return session.inspector() if session else _refuse()


def _refuse() -> None:
    from ._runners.marks import PLUGIN_OFF

    pytest.fail(f"faultcuda: {PLUGIN_OFF}", pytrace=False)


def _refuse_misspelt(unknown: Iterable[str], what: str, valid: list[str]) -> None:
    for name in unknown:
        if name.lower().lstrip("-").startswith("faultcuda"):
            raise pytest.UsageError(f"faultcuda: {name} is not {what}. {nearest(name, valid)}")


def _names_us(plugins: object) -> bool:
    names = plugins.split(",") if isinstance(plugins, str) else plugins
    return isinstance(names, list | tuple) and any(str(name).strip() == "faultcuda" for name in names)


def _turn_on_if_asked(config: pytest.Config) -> None:
    named = _names_us(config.known_args_namespace.plugins) or _names_us(os.environ.get("PYTEST_PLUGINS"))
    settings = [str(value).strip().lower() for value in _settings(config).values()]
    switch = str(_setting(config, "faultcuda") or "").strip().lower()
    by_settings = switch not in OFF if switch else any(value not in OFF for value in settings)
    if named or by_settings or _flags(config) or WORKER in os.environ:
        _turn_on(config)


def _turn_on(config: pytest.Config) -> None:
    if not config.pluginmanager.has_plugin(SESSION) and not (
        config.known_args_namespace.help or config.known_args_namespace.version
    ):
        try:
            require_linux()
            from ._compat.collector import collector_paused

            with collector_paused():
                from ._runners.pytest import start

                start(config, _settings(config) | _flags(config), SESSION, os.environ.pop(WORKER, None))
        except FaultcudaError as error:
            raise pytest.UsageError(f"faultcuda: {error}") from None


def _flags(config: pytest.Config) -> dict[str, Any]:
    """Before the conftest.py files are loaded, only pytest's preliminary parse has them."""
    parsed = (config.known_args_namespace, config.option)
    values = ((option.name, getattr(each, f"faultcuda_{option.name}", None)) for each in parsed for option in OPTIONS)
    return {name: value for name, value in values if value is not None}


def _settings(config: pytest.Config) -> dict[str, Any]:
    values = ((option.name, _setting(config, f"faultcuda_{option.name}")) for option in OPTIONS)
    return {name: value for name, value in values if value not in (None, "", [])}


def _setting(config: pytest.Config, name: str) -> Any:
    try:
        return config.getini(name)
    except (TypeError, pytest.UsageError):
        from ._compat.pytest_internals import raw_setting

        # pytest 9 refuses TOML's numbers and booleans for a text setting, and our readers take them.
        return raw_setting(config, name)
