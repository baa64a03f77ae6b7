"""Hypothesis's settings for our own tests: every run draws the same examples, and a busy machine fails none."""

from functools import partial

from hypothesis import settings

seeded = partial(settings, derandomize=True, database=None, deadline=None)
