"""The sweep: plan a trial for each call of a run without faults, run each one isolated, and judge it."""

from .plan import resolve_only
from .progress import Progress
from .runner import Request, Runner
from .sweeper import Sweeper

__all__ = ["Progress", "Request", "Runner", "Sweeper", "resolve_only"]
