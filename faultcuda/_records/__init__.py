"""The plain data that passes from shims to checks to reporters, and between processes."""

from .calls import Call, Frame, Stack, user_frames
from .codec import from_json, to_json
from .results import Attempt, Finding, Report, Result
from .runs import BadRelease, Firing, Raised, Reached, Run, StaleRead

__all__ = [
    "Attempt",
    "BadRelease",
    "Call",
    "Finding",
    "Firing",
    "Frame",
    "Raised",
    "Reached",
    "Report",
    "Result",
    "Run",
    "Stack",
    "StaleRead",
    "from_json",
    "to_json",
    "user_frames",
]
