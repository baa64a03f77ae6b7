"""Sizes that the model and the interpreter share. It imports no NumPy."""

Dim3 = tuple[int, int, int]
MULTIPROCESSORS = 132
WARP_SIZE = 32
MAX_BLOCK_THREADS = 1024
MAX_CONSTANT_BYTES = 64 << 10
MAX_STATIC_SHARED_BYTES = 48 << 10
MAX_STACK_BYTES = 512 << 10  # of one thread
TEXTURE_ALIGNMENT = 512


def round_up(size: int, unit: int) -> int:
    return size + -size % unit
