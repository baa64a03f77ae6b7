"""The gate: which findings fail a run, the baseline of known ones, and the report files."""

from .files import check_writable, given_path
from .gate import Gate
from .reasons import has_nothing_to_try

__all__ = ["Gate", "check_writable", "given_path", "has_nothing_to_try"]
