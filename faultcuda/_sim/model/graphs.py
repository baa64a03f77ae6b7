"""Graphs and their executables."""

from collections import Counter
from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter
from time import thread_time
from typing import Any

from faultcuda._catalog import NodeType
from faultcuda._sim.model.enums import ConditionalType
from faultcuda._sim.model.memory import AddressSpace, Block, Pool
from faultcuda._sim.model.objects import Context, Object
from faultcuda._sim.model.work import Access, DeviceFault, Work
from faultcuda._sim.sizes import round_up
from faultcuda._sim.status import INVALID_VALUE, LAUNCH_TIMEOUT, OUT_OF_MEMORY, StatusError

LOOP_SECONDS = 20.0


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

    @property
    def inner_graphs(self) -> list["Graph"]:
        return self.work.graphs if isinstance(self.work, ChildGraph | Conditional) else []


class Graph(Object):
    missing = INVALID_VALUE
    is_child = False
    is_moved = False  # into its parent, as opposed to cloned
    executable: "GraphExecutable | None" = None  # the latest

    def __init__(self) -> None:
        super().__init__()
        self.nodes: list[Node] = []
        self.user_objects: Counter[UserObject] = Counter()
        self.conditions: list[Condition] = []

    def in_order(self) -> list[Node]:
        try:
            return list(TopologicalSorter({node: node.dependencies for node in self.nodes}).static_order())
        except CycleError:
            raise StatusError(INVALID_VALUE) from None

    def edges(self) -> list[tuple[Node, Node]]:
        return [(earlier, node) for node in self.nodes for earlier in node.dependencies]

    @property
    def has_memory_nodes(self) -> bool:
        return any(isinstance(node.work, Allocate | Free) for graph in self.family() for node in graph.nodes)

    @property
    def is_single_use(self) -> bool:
        """Whether it can be neither copied nor instantiated twice."""
        return self.has_memory_nodes or any(isinstance(node.work, Conditional) for node in self.nodes)

    def family(self) -> list["Graph"]:
        """Return this graph and all within it."""
        return [self, *(each for node in self.nodes for inner in node.inner_graphs for each in inner.family())]

    def all_user_objects(self) -> Counter[UserObject]:
        return sum((graph.user_objects for graph in self.family()), Counter())


class GraphSnapshot(Work):
    """A graph's work as it was at one moment, in an order that respects its edges."""

    node_type = NodeType.GRAPH

    def __init__(self, graph: Graph) -> None:
        self.steps = {node: frozen(node.work) for node in graph.in_order()}
        self.disabled: set[Node] = set()
        position = {node: index for index, node in enumerate(graph.nodes)}
        self.shape = {node: [position[earlier] for earlier in node.dependencies] for node in graph.nodes}

    def enabled_steps(self) -> list[Work]:
        return [work for node, work in self.steps.items() if node not in self.disabled]

    def all_steps(self) -> list[Work]:
        """Return the steps, with each child graph replaced by its own."""
        nested = (step.all_steps() if isinstance(step, GraphSnapshot) else [step] for step in self.steps.values())
        return [step for steps in nested for step in steps]

    def run(self, context: Context) -> None:
        """Run it as the body of a conditional node, which holds nothing that waits."""
        for work in self.enabled_steps():
            work.run(context)


class ChildGraph(Work):
    node_type = NodeType.GRAPH

    def __init__(self, graph: Graph) -> None:
        graph.is_child = True
        self.graph = graph
        self.graphs = [graph]


class Condition(Object):
    """A value that kernels set and a conditional node reads. It is kept in `context.conditions`."""

    missing = INVALID_VALUE
    is_used = False

    def __init__(self, context: Context, default: int | None) -> None:
        super().__init__()
        self.default = default  # None if it is not assigned at each launch
        context.conditions[self.handle] = 0


class AssignDefaults(Work):
    def __init__(self, graph: Graph) -> None:
        conditions = (condition for each in graph.family() for condition in each.conditions)
        self.values = {each.handle: each.default for each in conditions if each.default is not None}

    def run(self, context: Context) -> None:
        context.conditions.update(self.values)


class Conditional(Work):
    node_type = NodeType.CONDITIONAL

    def __init__(self, condition: Condition, kind: int, graphs: Iterable[Graph]) -> None:
        self.condition = condition
        self.kind = kind
        self.graphs = list(graphs)
        self.bodies = [GraphSnapshot(graph) for graph in self.graphs]  # as they are now

    def accesses(self) -> list[Access]:
        steps = (step for body in self.bodies for step in body.all_steps())
        return [each._replace(is_exact=False) for step in steps for each in step.accesses()]

    def run(self, context: Context) -> None:
        values, handle, start = context.conditions, self.condition.handle, thread_time()
        while self.kind == ConditionalType.WHILE and values[handle]:
            self.bodies[0].run(context)
            if thread_time() - start > LOOP_SECONDS:
                raise DeviceFault(LAUNCH_TIMEOUT, f"a graph's loop passed the simulator's limit of {LOOP_SECONDS:g} s")
        chosen = values[handle] if self.kind == ConditionalType.SWITCH else not values[handle]
        if self.kind != ConditionalType.WHILE and chosen < len(self.bodies):
            self.bodies[chosen].run(context)


def frozen(work: Work) -> Work:
    """Return the work in a form that later changes to its graphs do not reach."""
    if isinstance(work, Conditional):
        return Conditional(work.condition, work.kind, work.graphs)
    return GraphSnapshot(work.graph) if isinstance(work, ChildGraph) else work


class GraphExecutable(Object):
    missing = INVALID_VALUE

    def __init__(self, context: Context, graph: Graph, flags: int) -> None:
        super().__init__()
        self.owner = context
        self.flags = flags
        self.snapshot = GraphSnapshot(graph)
        self.defaults = AssignDefaults(graph)
        self.last_launch: list[Any] = []  # the tasks that end it
        self.user_objects: Counter[UserObject] = Counter()


class Allocate(Work):
    node_type = NodeType.MEM_ALLOC

    def __init__(self, block: Block, pool: Pool) -> None:
        self.block = block
        self.pool = pool  # which only keeps count

    def run(self, context: Context) -> None:
        block, size = self.block, round_up(self.block.size, 512)
        if size > block.device.free:
            raise DeviceFault(OUT_OF_MEMORY, f"a graph's allocation of {block.size} bytes found no memory")
        block.device.charge(size - block.charged)
        self.pool.grow(size - block.charged)
        block.counted_in = self.pool
        block.charged, block.live, block.freeing = size, True, False


class Free(Work):
    node_type = NodeType.MEM_FREE
    noun = "free"

    def __init__(self, memory: AddressSpace, block: Block) -> None:
        self.memory = memory
        self.block = block

    def accesses(self) -> list[Access]:
        return [Access(self.block, self.block.base, self.block.base + self.block.size, True, True)]

    def run(self, context: Context) -> None:
        self.memory.free(self.block)
