"""The pytest plugin, once it is turned on.

session.py    the user's pytest process: runs each test as its marks ask
verdicts.py   findings on the reports, and the gate at the end
items.py      what a test's marks ask for
observer.py   the shim's watch around the phases of a test
doctests.py   where a doctest differs from other tests
isolated.py   a marked test in a fresh interpreter
sweeps.py     a swept test
trials.py     one isolated run, from the inside
chance.py     the same random numbers in each such run
runners.py    isolated runs, from the outside: forks, and workers
worker.py     a pytest process that runs tests on request, started by worker_main.py
"""

from typing import Any

import pytest

from .._options import read_options
from .session import Session
from .worker import Worker


def start(config: pytest.Config, given: dict[str, Any], name: str, worker_job: str | None) -> None:
    options = read_options(given, "--faultcuda-")
    plugin = Worker(config, options, worker_job) if worker_job else Session(config, options)
    config.pluginmanager.register(plugin, name)
