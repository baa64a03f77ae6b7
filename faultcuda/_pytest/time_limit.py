"""pytest-timeout's limit is for one run of a test. It does not cover the trials, which have a limit of their own."""

from collections.abc import Iterator
from contextlib import contextmanager

import pytest

_SETTINGS = pytest.StashKey[object]()


class TimeLimit:
    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self, item: pytest.Item, settings: object) -> None:
        item.stash[_SETTINGS] = settings


@contextmanager
def paused_time_limit(item: pytest.Item) -> Iterator[None]:
    settings = item.stash.get(_SETTINGS, None)
    is_running = settings and not getattr(settings, "func_only", False)
    if is_running:
        item.config.hook.pytest_timeout_cancel_timer(item=item)
    yield
    if is_running:
        item.config.hook.pytest_timeout_set_timer(item=item, settings=settings)
