"""What a plugin needs: the marker for its hooks, and the data that they are given."""

from ._judging import Trial, hookimpl
from ._options.values import first_and_count, format_size, plural
from ._records import (
    Call,
    ChildProcess,
    Finding,
    Frame,
    Group,
    Outcome,
    Raised,
    Report,
    Result,
    Run,
    Severity,
    Site,
    Verdict,
    project_path,
    source_of,
    syntax_tree,
)

__all__ = [
    "Call",
    "ChildProcess",
    "Finding",
    "Frame",
    "Group",
    "Outcome",
    "Raised",
    "Report",
    "Result",
    "Run",
    "Severity",
    "Site",
    "Trial",
    "Verdict",
    "first_and_count",
    "format_size",
    "hookimpl",
    "plural",
    "project_path",
    "source_of",
    "syntax_tree",
]
