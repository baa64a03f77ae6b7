"""Running code in another process, so that its crash, its hang or its changes to files cost that run alone."""

from .descriptors import InheritedFiles, open_channels, open_files
from .file_guard import OWN_CACHE, FileGuard
from .file_lock import FileLock
from .keeper import Child, Keeper, Launcher
from .memory_files import open_memory_file
from .own_forks import is_own_fork, own_fork
from .processes import descendants, die_with_parent, is_own_user, is_runnable, longest_delay, waits_for_a_core
from .set_up_files import SetUpFiles
from .signals import Terminated, interrupt_on_termination
from .spare_forks import SpareForks
from .stack_dumps import crashes_in, died_of
from .workspace import Journal, Workspace

__all__ = [
    "OWN_CACHE",
    "Child",
    "FileGuard",
    "FileLock",
    "InheritedFiles",
    "Journal",
    "Keeper",
    "Launcher",
    "SetUpFiles",
    "SpareForks",
    "Terminated",
    "Workspace",
    "crashes_in",
    "descendants",
    "die_with_parent",
    "died_of",
    "interrupt_on_termination",
    "is_own_fork",
    "is_own_user",
    "is_runnable",
    "longest_delay",
    "open_channels",
    "open_files",
    "open_memory_file",
    "own_fork",
    "waits_for_a_core",
]
