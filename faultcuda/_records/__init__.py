"""The plain data that passes from shims to checks to reporters, and between processes."""

from .calls import Call, Frame, Stack, id_of_stack, user_frames
from .codec import from_json, to_json
from .names import plain_name
from .report import Group, Report, Site, site_key
from .results import PROJECT, Attempt, Finding, Handler, Result, Severity, Verdict, identity
from .rewriting import moved, moved_path, with_stacks
from .runs import (
    BadRelease,
    ChildProcess,
    Firing,
    Hazard,
    Outcome,
    Raised,
    Reached,
    RealError,
    Run,
    ScopedFault,
    StaleRead,
)
from .signatures import Line, Signature, project_path, without_root
from .sources import NATIVE_SUFFIXES, enclosing_lines, extent_of_function, lines_of_function, source_of, syntax_tree

__all__ = [
    "NATIVE_SUFFIXES",
    "PROJECT",
    "Attempt",
    "BadRelease",
    "Call",
    "ChildProcess",
    "Finding",
    "Firing",
    "Frame",
    "Group",
    "Handler",
    "Hazard",
    "Line",
    "Outcome",
    "Raised",
    "Reached",
    "RealError",
    "Report",
    "Result",
    "Run",
    "ScopedFault",
    "Severity",
    "Signature",
    "Site",
    "Stack",
    "StaleRead",
    "Verdict",
    "enclosing_lines",
    "extent_of_function",
    "from_json",
    "id_of_stack",
    "identity",
    "lines_of_function",
    "moved",
    "moved_path",
    "plain_name",
    "project_path",
    "site_key",
    "source_of",
    "syntax_tree",
    "to_json",
    "user_frames",
    "with_stacks",
    "without_root",
]
