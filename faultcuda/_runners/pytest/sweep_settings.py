"""What one test is swept with: the run's options, as its marks change them."""

from dataclasses import replace
from typing import NamedTuple

import pytest

from faultcuda._judging import Judge
from faultcuda._options import Options
from faultcuda._runners.setup import Setup
from faultcuda._sweep import Scope, resolve_only

from . import items


class SweepSettings(NamedTuple):
    options: Options
    scope: Scope
    judge: Judge
    accepted: dict[str, str]

    @classmethod
    def of(cls, item: pytest.Item, marks: items.MarkSettings, setup: Setup) -> "SweepSettings":
        sweeping = marks.sweeping
        options = replace(setup.options, **sweeping.overrides) if sweeping else setup.options
        is_narrowed = options.only != setup.options.only
        only = resolve_only(options.only, item.config.invocation_params.dir) if is_narrowed else setup.scope.only
        subject = replace(items.subject(item, setup.caches), raises=sweeping.raises if sweeping else ())
        return cls(options, setup.scope._replace(only=only), setup.judge(subject, only), marks.accepted)
