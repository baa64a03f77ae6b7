"""Running any command under faults, once or as a sweep."""

from .cases import CommandTest
from .foreground import run_in_foreground
from .listing import list_tests
from .replay import replay_command
from .sweeps import CommandSweep

__all__ = ["CommandSweep", "CommandTest", "list_tests", "replay_command", "run_in_foreground"]
