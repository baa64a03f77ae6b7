"""The sweep: plan a trial for each call of a run without faults, run each one isolated, and judge it."""

from .controls import why_not_sweepable
from .plan import count_untried, resolve_only, sites_of
from .progress import Progress
from .runner import Request, Runner, Start
from .sharing import digest_of
from .sweeper import Sweeper

__all__ = [
    "Progress",
    "Request",
    "Runner",
    "Start",
    "Sweeper",
    "count_untried",
    "digest_of",
    "resolve_only",
    "sites_of",
    "why_not_sweepable",
]
