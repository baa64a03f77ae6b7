"""cuBLAS and cuBLASLt. A routine serves every precision, since a pointer's type comes from the function's signature."""

from faultcuda._sim.libraries.cublas import batched, level1, level2, level3, lt, transfers  # noqa: F401
