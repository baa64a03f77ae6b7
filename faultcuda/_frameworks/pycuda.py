"""PyCUDA's compiler. It has nvcc make cubins, which hold their PTX only if they have line information."""

from collections.abc import Callable, Iterator
from typing import Any

from .support import cache_folder

TESTED = ("2026.1",)


def adapt(compiler: Any, device: str, say: Callable[[str], None]) -> Iterator[None]:
    yield
    compile_plain = compiler.compile_plain

    def compile_with_ptx(source: str, options: list[str], keep: bool, nvcc: str, cache: Any, *target: str) -> Any:
        return compile_plain(source, [*options, "-lineinfo"], keep, nvcc, cache and cache_folder("pycuda"), *target)

    if device == "sim":
        compiler.compile_plain = compile_with_ptx
