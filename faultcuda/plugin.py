"""What a plugin needs: the marker for its hooks, and the data that they are given."""

from ._hooks import hookimpl
from ._records import Call, Finding, Frame, Report, Result, Run
from ._trial import Trial

__all__ = ["Call", "Finding", "Frame", "Report", "Result", "Run", "Trial", "hookimpl"]
