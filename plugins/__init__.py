"""The built-in checks, reporters and pool adapters. They use the same hooks as anyone's."""

from . import pools
from .checks import CHECKS
from .reporters import REPORTERS

PLUGINS = [*CHECKS, *REPORTERS, pools]
