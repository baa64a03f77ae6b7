"""Running any command under faults, once or as a sweep."""

from .runner import CommandRunner, run_in_foreground

__all__ = ["CommandRunner", "run_in_foreground"]
