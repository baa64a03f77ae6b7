"""The caching allocators of PyTorch and CuPy. The shim sees each request as a call of `poolMalloc`."""

from faultcuda._catalog import status
from faultcuda._catalog.library import Library

from .driver import CUDA_ERRORS

LIBRARY = Library(
    name="pools",
    file_names=[],
    status_type="cudaError_t",
    success=status.SUCCESS,
    errors=CUDA_ERRORS,
    functions={"malloc": [("poolMalloc", "size", "asks_a_pool survives_sticky")]},
    is_redirected=False,
)
