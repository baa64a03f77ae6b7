"""What a plugin needs: the marker for its hooks, and the data that they are given."""

from ._hooks import hookimpl
from ._records import Call, Finding, Frame, Group, Raised, Report, Result, Run, Site, project_path, source_of
from ._trial import Trial
from ._values import format_size, plural

__all__ = [
    "Call",
    "Finding",
    "Frame",
    "Group",
    "Raised",
    "Report",
    "Result",
    "Run",
    "Site",
    "Trial",
    "format_size",
    "hookimpl",
    "plural",
    "project_path",
    "source_of",
]
