"""The sweep: plan a trial for each call of a run without faults, run each one isolated, and judge it."""

from .budget import Budget
from .changes import Changes
from .controls import why_not_sweepable
from .plan import count_untried, sites_of
from .progress import Progress
from .runner import Request, Runner, Start
from .scope import Scope, resolve_only
from .sharing import digest_of
from .sweeper import Sweeper

__all__ = [
    "Budget",
    "Changes",
    "Progress",
    "Request",
    "Runner",
    "Scope",
    "Start",
    "Sweeper",
    "count_untried",
    "digest_of",
    "resolve_only",
    "sites_of",
    "why_not_sweepable",
]
