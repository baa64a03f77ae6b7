"""Running code in another process, so that its crash or hang costs that run alone."""

from .child import Child, die_with_parent
from .snapshot import Snapshot
from .workspace import Journal, Workspace

__all__ = ["Child", "Journal", "Snapshot", "Workspace", "die_with_parent"]
