"""Which calls fail, with what, and when."""

from .conditions import Condition
from .fault import (
    ALWAYS,
    EXIT,
    MAX_BAD_RELEASES,
    MAX_FIRINGS,
    MAX_REAL_ERRORS,
    MAX_RULES,
    ONWARD,
    CallSet,
    Fault,
    Twin,
    default_times,
)
from .places import Place, kernel_matches, read_place
from .spec import Spec, parse_spec, read_spec

__all__ = [
    "ALWAYS",
    "EXIT",
    "MAX_BAD_RELEASES",
    "MAX_FIRINGS",
    "MAX_REAL_ERRORS",
    "MAX_RULES",
    "ONWARD",
    "CallSet",
    "Condition",
    "Fault",
    "Place",
    "Spec",
    "Twin",
    "default_times",
    "kernel_matches",
    "parse_spec",
    "read_place",
    "read_spec",
]
