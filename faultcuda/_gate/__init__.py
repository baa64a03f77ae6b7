"""The gate: which findings fail a run, the baseline of known ones, and the report files."""

from .files import check_writable, given_path
from .gate import Gate
from .reasons import has_nothing_to_try
from .shards import Share

__all__ = ["Gate", "Share", "check_writable", "given_path", "has_nothing_to_try"]
