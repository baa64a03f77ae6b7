"""The plain data that passes from shims to checks to reporters, and between processes."""

from .calls import Call, Frame, Stack, user_frames
from .codec import from_json, to_json
from .report import Group, Report, Site
from .results import Attempt, Finding, Handler, Result
from .runs import BadRelease, Firing, Raised, Reached, Run, StaleRead
from .signatures import Line, Signature, project_path, source_of

__all__ = [
    "Attempt",
    "BadRelease",
    "Call",
    "Finding",
    "Firing",
    "Frame",
    "Group",
    "Handler",
    "Line",
    "Raised",
    "Reached",
    "Report",
    "Result",
    "Run",
    "Signature",
    "Site",
    "Stack",
    "StaleRead",
    "from_json",
    "project_path",
    "source_of",
    "to_json",
    "user_frames",
]
