"""The fixtures that outlive a test, and which its trials share."""

import os
from collections.abc import Callable, Generator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import pytest


class WiderFixtures:
    def __init__(self, config: pytest.Config) -> None:
        self.folders: set[Path] = set()
        """What those that are alive got from `tmp_path_factory`."""
        self._endings: list[Callable[[], None]] = []
        config.pluginmanager.register(self)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: pytest.FixtureRequest) -> Generator[None, Any, Any]:
        if fixturedef.scope == "function":
            return (yield)
        self._endings.append(partial(fixturedef.finish, request))
        before = _temporary_folders(request.config)
        value = yield
        if made := _temporary_folders(request.config) - before:
            self.folders |= made
            request.addfinalizer(partial(self.folders.difference_update, made))
        return value

    def disown(self) -> None:
        """In a fork, those that have been set up so far are the parent's."""
        self._endings.clear()

    def tear_down(self) -> None:
        for end in reversed(self._endings):
            with suppress(Exception):
                end()


def _temporary_folders(config: pytest.Config) -> set[Path]:
    base = getattr(getattr(config, "_tmp_path_factory", None), "_basetemp", None)
    return {Path(each) for each in os.scandir(base) if not each.is_symlink()} if base and base.exists() else set()
