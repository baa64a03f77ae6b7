"""CuPy. Each request to a pool is a site, and on the simulator its kernels run from PTX."""

import atexit
import gc
from collections.abc import Callable, Iterator
from typing import Any
from weakref import WeakSet

from .support import admitting, cache_folder, shims

TESTED = ("14.2",)
_GENERATORS = 2048


def adapt(cupy: Any, device: str, say: Callable[[str], None]) -> Iterator[None]:
    with admitting("cupy", device):
        yield
        if device == "sim":
            _compile_to_ptx(cupy.cuda.compiler)
            _use_fewer_generators(cupy.random)
    _watch_pools(cupy)


def _compile_to_ptx(compiler: Any) -> None:
    compiler._use_ptx = True
    cache = cache_folder("cupy")
    if hasattr(compiler, "_set_kernel_cache_backend"):
        compiler._set_kernel_cache_backend(compiler._DiskKernelCacheBackend(cache))
    else:
        compiler.get_cache_dir = lambda: cache


def _use_fewer_generators(random: Any) -> None:
    """`default_rng` seeds one for each thread that the device can hold, which takes the interpreter 10 s."""

    class XORWOW(random.XORWOW):  # type: ignore[misc]
        __module__, __qualname__ = random.__name__, "XORWOW"  # It is pickled by this name.

        def __init__(self, seed: object = None, *, size: int = _GENERATORS) -> None:
            super().__init__(seed, size=size)

    random.XORWOW = XORWOW


def _watch_pools(cupy: Any) -> None:
    """CuPy keeps its hooks for each thread. In the others, a site is where a pool allocates from CUDA."""
    shim, native = shims()
    in_use, users_pools = set[int](), WeakSet[Any]()

    class Requests(cupy.cuda.MemoryHook):  # type: ignore[misc]
        name = "faultcuda"

        def malloc_preprocess(self, size: int, mem_size: int, **_: int) -> None:
            __tracebackhide__ = True
            if size and not native.begin_request(size):
                native.end_request(0)
                raise cupy.cuda.memory.OutOfMemoryError(mem_size, cupy.get_default_memory_pool().total_bytes())

        def malloc_postprocess(self, mem_ptr: int, **_: int) -> None:
            native.end_request(mem_ptr)
            in_use.add(mem_ptr)
            users_pools.update(_parts_of_a_users_pool(cupy))

        def free_postprocess(self, mem_ptr: int, **_: int) -> None:
            in_use.discard(mem_ptr)

    hooks = cupy.cuda.memory_hook.get_memory_hooks()
    hooks[Requests.name] = Requests()
    atexit.register(hooks.pop, Requests.name, None)  # Arrays are released until Python has all but gone.
    shim.blocks_in_use["CuPy"] = in_use.copy
    shim.further_bytes["CuPy"] = lambda: sum(each.used_bytes() for each in users_pools)


def _parts_of_a_users_pool(cupy: Any) -> tuple[Any, ...]:
    """The current allocator's pool has one for each device. Unlike the pool, they can be held weakly."""
    pool = getattr(cupy.cuda.get_allocator(), "__self__", None)
    if not isinstance(pool, cupy.cuda.MemoryPool) or pool is cupy.get_default_memory_pool():
        return ()
    return next((each for each in gc.get_referents(pool) if isinstance(each, tuple)), ())
