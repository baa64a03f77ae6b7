"""Modules, libraries and their kernels. This is where the simulator meets the PTX interpreter.

The interpreter and NumPy are imported when code is first loaded, since many programs never do.
"""

from collections import deque
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from faultcuda._catalog import NodeType
from faultcuda._sim.model.enums import Limit
from faultcuda._sim.model.images import ptx_of
from faultcuda._sim.model.memory import READ_WRITE, AddressSpace, Block, BlockKind
from faultcuda._sim.model.objects import Context, Object
from faultcuda._sim.model.work import Access, DeviceFault, Work
from faultcuda._sim.sizes import Dim3, round_up
from faultcuda._sim.status import ILLEGAL_ADDRESS, INVALID_PTX, UNSUPPORTED_PTX_VERSION, StatusError

if TYPE_CHECKING:
    from faultcuda._sim import ptx

_MOST_MODULES = 256
parsed_images: deque[bytes] = deque(maxlen=_MOST_MODULES)
"""The latest. A fork tells its parent of these."""


@lru_cache(maxsize=_MOST_MODULES)
def compile_for(image: bytes, capability: tuple[int, int]) -> "ptx.PtxModule":
    """Return an image's parsed PTX, or raise a StatusError whose outputs are the JIT's error log."""
    from faultcuda._sim import ptx

    text = ptx_of(image, capability)
    parsed_images.append(image)
    if not image.startswith(text):  # a binary may have machine code for this device, and for what its PTX lacks
        return _parse(text.decode(errors="replace"))
    module = parse_for(text.decode(errors="replace"), capability)
    if missing := ptx.undefined_functions(module):
        raise StatusError(INVALID_PTX, f"unresolved extern function {min(missing)}")
    return module


def parse_for(text: str, capability: tuple[int, int]) -> "ptx.PtxModule":
    module = _parse(text)
    if not module.target.ptx_runs_on(capability):
        raise StatusError(INVALID_PTX, f"PTX for {module.target} cannot run on this device")
    return module


def _parse(text: str) -> "ptx.PtxModule":
    from faultcuda._sim import ptx

    try:
        return ptx.parse(text)
    except ptx.NewerPtx:
        raise StatusError(UNSUPPORTED_PTX_VERSION) from None
    except ptx.InvalidPtx as error:
        raise StatusError(INVALID_PTX, str(error)) from None


class KernelMemory:
    """The memory that a context's kernels can reach."""

    def __init__(self, memory: AddressSpace, context: Context) -> None:
        from numpy import frombuffer

        self._array = frombuffer
        self.memory = memory
        self.context = context

    def region(self, address: int) -> tuple[int, Any] | None:
        block = self.memory.find(address)
        if block is None or not (permission := block.permission(self.context)):
            return None
        return block.base, self._array(block.bytes if permission == READ_WRITE else block.bytes.toreadonly(), "u1")

    def malloc(self, size: int) -> int:
        context, size = self.context, max(size, 1)
        if context.heap_used + round_up(size, 16) > context.limits[Limit.MALLOC_HEAP_SIZE]:
            return 0
        context.heap_used += round_up(size, 16)
        return self.memory.add(Block(BlockKind.HEAP, self.memory.addresses(size), size, context.device, context)).base

    def free(self, address: int) -> bool:
        block = self.memory.blocks.get(address)
        if block is None or block.kind != BlockKind.HEAP:
            return False
        self.context.heap_used -= round_up(block.size, 16)
        self.memory.remove(block)
        return True

    def print(self, text: bytes) -> None:
        self.memory.host.print(text)

    def set_condition(self, handle: int, value: int) -> bool:
        known = handle in self.context.conditions
        if known:
            self.context.conditions[handle] = value
        return known


class LoadedModule(Object):
    library: "CodeLibrary | None" = None

    def __init__(self, memory: AddressSpace, context: Context, image: bytes) -> None:
        from faultcuda._sim import ptx

        super().__init__()
        self.owner = self.context = context
        self.memory = memory
        self.code = compile_for(image, context.device.capability)
        self.variables: dict[str, Block] = {}
        try:
            for name, variable in self.code.variables.items():
                allocate, kind = (
                    (memory.on_host, BlockKind.MANAGED) if variable.managed else (memory.on_device, BlockKind.INTERNAL)
                )
                self.variables[name] = allocate(kind, max(variable.size, 1), context.device, context)
            addresses = {name: block.base for name, block in self.variables.items()}
            self.program = ptx.Program(self.code, addresses, KernelMemory(memory, context))
        except BaseException:
            self.release()
            raise
        self.functions = {name: LoadedKernel(self, kernel) for name, kernel in self.code.kernels.items()}

    def release(self) -> None:
        for block in self.variables.values():
            self.memory.remove(block)


class LoadedKernel(Object):
    def __init__(self, module: LoadedModule, kernel: "ptx.PtxKernel") -> None:
        super().__init__()
        self.owner = self.context = module.context
        self.module = module
        self.kernel = kernel
        self.settings: dict[int, int] = {}  # by CUfunction_attribute


class CodeLibrary(Object):
    """Code that belongs to no context. It becomes a module in each one that uses it."""

    def __init__(self, image: bytes) -> None:
        super().__init__()
        self.image = image
        self.modules: dict[Context, LoadedModule] = {}
        self.kernels: dict[str, LibraryKernel] = {}

    def explain(self, refusal: StatusError) -> None:
        """Tell the user why it could not be loaded, where the program has no log to ask for."""


class LibraryKernel(Object):
    def __init__(self, library: CodeLibrary, kernel: "ptx.PtxKernel") -> None:
        super().__init__()
        self.library = library
        self.kernel = kernel


class KernelLaunch(Work):
    node_type = NodeType.KERNEL
    noun = "kernel"
    cooperative = False
    exposed = 0  # where the caller can read the parameters, once it has asked for them

    def __init__(self, function: LoadedKernel, grid: Dim3, block: Dim3, shared: int, parameters: bytes) -> None:
        self.function = function
        self.grid = grid
        self.block = block
        self.shared = shared
        self.parameters = parameters

    def accesses(self) -> list[Access]:
        """Return what each word of its parameters points at."""
        words = dict.fromkeys(memoryview(self.parameters)[: len(self.parameters) & ~7].cast("Q"))
        find = self.function.module.memory.find
        return [Access(block, word, word + 1, True, False) for word in words if (block := find(word))]

    def run(self, context: Context) -> None:
        for _ in self.turns(context):
            pass

    def turns(self, context: Context) -> Iterator[None]:
        from faultcuda._sim.ptx import InvalidPtx, KernelFault

        module = self.function.module
        try:
            name, shape = self.function.kernel.name, (self.grid, self.block, self.shared)
            yield from module.program.start(name, *shape, self.parameters, cooperative=self.cooperative)
        except KernelFault as fault:
            explained = fault.code == ILLEGAL_ADDRESS and fault.address
            where = f" (the address is {module.memory.explain(explained)})" if explained else ""
            raise DeviceFault(fault.code, f"{fault}{where}") from None
        except InvalidPtx as error:  # instructions are decoded at the first launch, too late for the load to fail
            raise DeviceFault(INVALID_PTX, str(error)) from None
