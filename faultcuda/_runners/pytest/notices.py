"""What an adapter says as its package is imported. pytest would capture that, and show it only after a failure."""

import sys
from contextlib import nullcontext

import pytest


class Notices:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._early: list[str] | None = []
        config.pluginmanager.register(self)

    def say(self, text: str) -> None:
        manager, worker = self._config.pluginmanager, getattr(self._config, "workerinput", None)
        if self._early is not None:
            self._early.append(text)
        elif worker is None or worker["workerid"] == "gw0":
            capture, terminal = manager.get_plugin("capturemanager"), manager.get_plugin("terminalreporter")
            with capture.global_and_fixture_disabled() if capture else nullcontext():
                if terminal and not worker:
                    terminal.write_line(f"faultcuda: {text}")
                    terminal.flush()
                else:
                    print(f"faultcuda: {text}", file=sys.stderr, flush=True)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> None:
        """The header has just been written. An xdist controller has imported the same conftest.py files."""
        early, self._early = self._early or [], None
        for text in [] if hasattr(self._config, "workerinput") else early:
            self.say(text)
