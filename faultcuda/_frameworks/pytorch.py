"""PyTorch. Each tensor's allocation is a site, and on the simulator its CPU kernels supply the numbers."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from .support import admitting, cache_folder, shims

TESTED = ("2.11", "2.14")
_OLDEST_ALLOCATOR = "2.3"  # c10::Allocator has had the same virtual functions since.
_NUMBERS = "PyTorch runs its CUDA host code on the simulator, and its numbers come from its CPU kernels."


def adapt(torch: Any, device: str, say: Callable[[str], None]) -> Iterator[None]:
    shim, native = shims()
    with admitting("torch", device):
        yield
        if not torch.version.cuda:
            return say("this PyTorch was built without CUDA, so it finds no device. Install its CUDA wheel.")
        if device == "sim":
            from faultcuda._sim.frameworks import pytorch

            os.environ["PYTORCH_KERNEL_CACHE_PATH"] = cache_folder("torch")
            os.environ["TORCHINDUCTOR_CACHE_DIR"] = cache_folder("torchinductor")
            os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # Its other processes would have no simulator.
            pytorch.simulate(torch, shim.note_unmodelled)
            say(_NUMBERS)
    if torch.__version__ >= _OLDEST_ALLOCATOR and _caches_blocks(torch) and native.watch_torch_allocator():
        shim.blocks_in_use["PyTorch"] = partial(_blocks_in_use, torch)


def _caches_blocks(torch: Any) -> bool:
    """With the other backend, each tensor is a call of cudaMallocAsync."""
    return bool(torch.cuda.get_allocator_backend() == "native")


def _blocks_in_use(torch: Any) -> list[int]:
    """The program may have plugged in another allocator meanwhile."""
    segments = torch.cuda.memory_snapshot() if _caches_blocks(torch) else ()
    blocks = (block for segment in segments for block in segment["blocks"])
    return [block["address"] for block in blocks if block["state"] == "active_allocated"]
