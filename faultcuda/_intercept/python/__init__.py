"""The Python shim: it stands between a program and `cuda.bindings`, fails the chosen calls and records them all."""

from .children import read_children
from .device import Device
from .exits import watch_exit
from .garbage import collect_old_garbage
from .hooks import hook_for
from .install import install, installed
from .shim import Shim
from .watch import Watch

__all__ = [
    "Device",
    "Shim",
    "Watch",
    "collect_old_garbage",
    "hook_for",
    "install",
    "installed",
    "read_children",
    "watch_exit",
]
