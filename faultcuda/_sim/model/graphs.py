"""Graphs, their executables, and the capture of streams into them."""

from collections import Counter
from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter
from typing import Any

from faultcuda._sim.host import Thread
from faultcuda._sim.model.memory import AddressSpace, Block, round_up
from faultcuda._sim.model.objects import Context, Object
from faultcuda._sim.model.streams import DeviceFault, Scheduler, Stream, Work
from faultcuda._sim.status import INVALID_VALUE, OUT_OF_MEMORY, CudaError

GLOBAL, THREAD_LOCAL, RELAXED = 0, 1, 2  # cudaStreamCaptureMode


class UserObject(Object):
    missing = INVALID_VALUE

    def __init__(self, data: int, destructor: int, references: int) -> None:
        super().__init__()
        self.data = data
        self.destructor = destructor
        self.references = references


class Node(Object):
    missing = INVALID_VALUE
    original: "Node | None" = None  # in the graph that this one's was cloned from

    def __init__(self, graph: "Graph", work: Work, dependencies: Iterable["Node"]) -> None:
        super().__init__()
        self.graph = graph
        self.work = work
        self.dependencies = list(dependencies)
        self.attributes: dict[int, Any] = {}


class Graph(Object):
    missing = INVALID_VALUE
    is_child = False
    executable: "Executable | None" = None  # the latest

    def __init__(self) -> None:
        super().__init__()
        self.nodes: list[Node] = []
        self.user_objects: Counter[UserObject] = Counter()

    def in_order(self) -> list[Node]:
        try:
            return list(TopologicalSorter({node: node.dependencies for node in self.nodes}).static_order())
        except CycleError:
            raise CudaError(INVALID_VALUE) from None

    def edges(self) -> list[tuple[Node, Node]]:
        return [(earlier, node) for node in self.nodes for earlier in node.dependencies]

    @property
    def has_memory_nodes(self) -> bool:
        return any(isinstance(node.work, Allocate | Free) for node in self.nodes)

    def all_user_objects(self) -> Counter[UserObject]:
        children = (node.work.graph for node in self.nodes if isinstance(node.work, Child))
        return sum((child.all_user_objects() for child in children), self.user_objects.copy())


class Sequence(Work):
    """A graph's work as it was at one moment, in an order that respects its edges."""

    node_type = 4

    def __init__(self, graph: Graph) -> None:
        self.steps = {node: frozen(node.work) for node in graph.in_order()}
        self.disabled: set[Node] = set()
        position = {node: index for index, node in enumerate(graph.nodes)}
        self.shape = {node: [position[earlier] for earlier in node.dependencies] for node in graph.nodes}

    def enqueue(self, scheduler: Scheduler, stream: Stream) -> None:
        for node, work in self.steps.items():
            if node not in self.disabled:
                work.enqueue(scheduler, stream)


class Child(Work):
    node_type = 4

    def __init__(self, graph: Graph) -> None:
        graph.is_child = True
        self.graph = graph


def frozen(work: Work) -> Work:
    return Sequence(work.graph) if isinstance(work, Child) else work


class Executable(Object):
    missing = INVALID_VALUE

    def __init__(self, context: Context, graph: Graph, flags: int) -> None:
        super().__init__()
        self.owner = context
        self.flags = flags
        self.sequence = Sequence(graph)
        self.user_objects: Counter[UserObject] = Counter()


class Allocate(Work):
    node_type = 10

    def __init__(self, block: Block) -> None:
        self.block = block

    def run(self, context: Context) -> None:
        block, size = self.block, round_up(self.block.size, 512)
        if size > block.device.free:
            raise DeviceFault(OUT_OF_MEMORY, f"a graph's allocation of {block.size} bytes found no memory")
        block.device.charge(size - block.charged)
        block.charged, block.live, block.freeing = size, True, False


class Free(Work):
    node_type = 11

    def __init__(self, memory: AddressSpace, block: Block) -> None:
        self.memory = memory
        self.block = block

    def run(self, context: Context) -> None:
        self.memory.free(self.block)


class Capture(Object):
    def __init__(self, origin: Stream, graph: Graph, mode: int, thread: Thread, owns_graph: bool) -> None:
        super().__init__()
        self.origin = origin
        self.graph = graph
        self.mode = mode
        self.thread = thread
        self.owns_graph = owns_graph
        self.streams = [origin]
        self.invalidated = False
        self.ended = False

    def refuse(self, status: int) -> CudaError:
        """The error for a call that breaks this capture."""
        self.invalidated = True
        return CudaError(status)

    def forbids_unsafe_calls_by(self, thread: Thread) -> bool:
        if RELAXED in (self.mode, thread.capture_mode):
            return False
        return self.thread is thread or self.mode == thread.capture_mode == GLOBAL
