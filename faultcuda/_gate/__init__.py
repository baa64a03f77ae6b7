"""The gate: which findings fail a run, the baseline of known ones, and the report files."""

from .gate import Gate

__all__ = ["Gate"]
