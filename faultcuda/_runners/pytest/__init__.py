"""The pytest plugin, once it is turned on.

session.py       the user's pytest process: runs each test as its marks ask
items.py         what a test's marks ask for
observer.py      the shim's watch around the phases of a test
held_reports.py  a test's reports, held back until it has been judged
verdicts.py      findings on the reports, and the gate at the end
isolated.py      a marked test in a fresh interpreter
sweeps.py        a swept test
survey.py        at depth=quick, a first run of every test
shares.py        and from that, which tests have the trials
real_run.py      its last run, in pytest's own process
forks.py         its trials, as forks
workers.py       or in workers; worker_pool.py keeps them and their spares
worker.py        one worker, from the inside; worker_process.py is its outside, and worker_main.py starts it
trials.py        one trial, from the inside

The other modules each handle one thing that pytest or another plugin does.
"""

from typing import Any

import pytest

from faultcuda._options import read_options

from .session import Session


def start(config: pytest.Config, given: dict[str, Any], name: str, worker_job: str | None) -> None:
    options = read_options(given, "--faultcuda-")
    if worker_job:
        from .worker import WorkerSession

        config.pluginmanager.register(WorkerSession(config, options, worker_job), name)
    else:
        config.pluginmanager.register(Session(config, options), name)
