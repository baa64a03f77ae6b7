"""The base of everything that a stream or a graph's node can do."""

from collections.abc import Iterator
from typing import ClassVar, NamedTuple

from faultcuda._catalog import NodeType
from faultcuda._sim.host import Hollow, Host
from faultcuda._sim.model.memory import Block
from faultcuda._sim.model.objects import Context


class DeviceFault(Exception):
    """Raised by work that faults on the device. `status` becomes the sticky error."""

    def __init__(self, status: int, message: str) -> None:
        self.status = status
        self.message = message


class Access(NamedTuple):
    """The addresses in a block that work uses."""

    block: Block
    start: int
    end: int
    writes: bool
    is_exact: bool
    """If not, the work may use other bytes of the block, and may only read."""

    def overlaps(self, other: "Access") -> bool:
        return self.start < other.end and other.start < self.end


class Work:
    """What a stream or a graph's node does. This base does nothing."""

    node_type: ClassVar[int] = NodeType.EMPTY
    on_host: ClassVar[bool] = False
    can_block: ClassVar[bool] = False  # until the host lets it go on
    noun: ClassVar[str] = "work"

    def accesses(self) -> list[Access]:
        """Return the memory that it uses, as far as that is known before it runs."""
        return []

    def hollowed(self, hollow: Hollow) -> "Work":
        """Return what is left of it for a thread whose work on the device is dropped."""
        return NO_WORK if self.node_type in (NodeType.KERNEL, NodeType.MEMCPY, NodeType.MEMSET) else self

    def ready(self) -> bool:
        """Return whether what the work itself waits for has happened."""
        return True

    def run(self, context: Context) -> None:
        pass

    def turns(self, context: Context) -> Iterator[None]:
        """Run the work, yielding wherever other work should get a chance."""
        self.run(context)
        yield from ()

    def skip(self, context: Context) -> None:
        """Stand in for `run` once the device has faulted."""


NO_WORK = Work()


class HostFunction(Work):
    node_type = NodeType.HOST
    on_host = can_block = True
    noun = "host function"

    def __init__(self, host: Host, function: int, data: int) -> None:
        self.host = host
        self.function = function
        self.data = data

    def run(self, context: Context) -> None:
        self.host.call(self.function, self.data)
