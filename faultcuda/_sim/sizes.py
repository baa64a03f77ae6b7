"""Sizes that the model and the interpreter share. It imports no NumPy."""

Dim3 = tuple[int, int, int]
MULTIPROCESSORS = 132


def round_up(size: int, unit: int) -> int:
    return size + -size % unit
