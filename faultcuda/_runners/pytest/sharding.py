"""`shard=I/N`: deselecting the other shards' tests."""

from collections.abc import Generator
from typing import Any

import pytest

from faultcuda._gate import Gate, Share


class Sharding:
    def __init__(self, config: pytest.Config, shard: str | None, gate: Gate) -> None:
        self._shard, self._gate = shard or "", gate
        self.others: list[pytest.Item] = []
        """The tests of the other shards."""
        self._has_tests = False
        if shard:
            config.pluginmanager.register(self)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None, Any, Any]:
        """It comes after `-k`, `-m` and all else that selects tests."""
        answer = yield
        self._gate.share = share = Share.of((item.nodeid for item in items), self._shard, config.rootpath)
        self._has_tests, self.others = bool(items), [item for item in items if item.nodeid not in share.tests]
        getattr(config, "workeroutput", {})["faultcuda_shard"] = share.digest, self._has_tests
        items[:] = [item for item in items if item.nodeid in share.tests]
        config.hook.pytest_deselected(items=self.others)
        return answer

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if told := getattr(node, "workeroutput", {}).get("faultcuda_shard"):
            self._gate.share.digest, self._has_tests = told

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """There may be more shards than tests."""
        if session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED and self._has_tests:
            session.exitstatus = pytest.ExitCode.OK
