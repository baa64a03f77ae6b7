"""Making a test that draws random numbers draw the same ones in each of its isolated runs."""

import sys
from functools import partial
from typing import Any

import pytest

from faultcuda._compat.hypothesis_internals import override_settings

_GENERATORS = {"random": ("getstate", "setstate"), "numpy.random": ("get_state", "set_state")}
_REWINDS = pytest.StashKey[dict[pytest.Item, list[partial[Any]]]]()
"""Only for the latest test, since a generator's state takes 25 KB."""


def remember_seeds(item: pytest.Item) -> None:
    """Call it before the first run, and before any fork, since `random` seeds itself anew in one."""
    modules = ((sys.modules.get(name), *accessors) for name, accessors in _GENERATORS.items())
    rewinds = [partial(getattr(each, put), getattr(each, get)()) for each, get, put in modules if each]
    item.config.stash[_REWINDS] = {item: rewinds}


def rewind_seeds(item: pytest.Item) -> None:
    for rewind in item.config.stash.get(_REWINDS, {}).get(item, []):
        rewind()
    test = getattr(item, "function", None)
    while test is not None:
        if getattr(test, "is_hypothesis_test", False):
            _pin_hypothesis(test)
        test = getattr(test, "__wrapped__", None)


def _pin_hypothesis(test: object) -> None:
    """A seed also keeps injected failures out of the user's example database. Shrinking one would only take time."""
    hypothesis = sys.modules["hypothesis"]
    hypothesis.seed(0)(test)
    override_settings(test, phases=(hypothesis.Phase.explicit, hypothesis.Phase.generate), report_multiple_bugs=False)
