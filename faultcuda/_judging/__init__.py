"""Judging a run: showing it to the checks, and deciding whose bug each finding is and which lines to blame."""

from .hooks import empty_pools, hookimpl, load_plugins
from .judge import Judge, merge, summarize
from .project import Project
from .trial import NativeTest, Subject, Trial

__all__ = [
    "Judge",
    "NativeTest",
    "Project",
    "Subject",
    "Trial",
    "empty_pools",
    "hookimpl",
    "load_plugins",
    "merge",
    "summarize",
]
